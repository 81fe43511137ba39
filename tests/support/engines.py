"""Real MySQL or MariaDB servers and a local Spark session, with the interface of `Database`."""

import getpass
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager

import pandas as pd
import pyarrow as pa
import pymysql
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from pyspark.sql.pandas.types import to_arrow_schema

from .databases import list_rows

ENGINE_ERRORS = (pymysql.Error, PySparkException)
STARTUP_TIMEOUT = 120  # seconds
# By the inferred type of a column, its type in MySQL and in Spark.
_SQL_TYPES = {
    "boolean": ("boolean", "boolean"),
    "date": ("date", "date"),
    "datetime64": ("datetime(6)", "timestamp_ntz"),
    "float32": ("float", "float"),
    "floating": ("double", "double"),
    "integer": ("bigint", "bigint"),
    "time": ("time(6)", "string"),
    "timedelta64": ("time(6)", "interval day to second"),
    "zoned": ("text", "timestamp"),
}


def _get_sql_types(column):
    if column.dtype == "category":
        column = column.cat.categories
    kind = "float32" if column.dtype == "float32" else pd.api.types.infer_dtype(column)
    return _SQL_TYPES.get("zoned" if getattr(column.dtype, "tz", 0) else kind, ("text", "string"))


def _write_schema(frame, type_index):
    columns = (f"`{n.replace('`', '``')}` {_get_sql_types(frame[n])[type_index]}" for n in frame)
    return ", ".join(["row_index int", *columns])


def _to_mysql_value(value):
    if isinstance(value, pd.Timedelta):  # the driver misformats a negative one
        seconds, microseconds = divmod(abs(value.value) // 1000, 10**6)
        sign = "-" * (value.value < 0)
        return f"{sign}{seconds // 3600}:{seconds // 60 % 60}:{seconds % 60}.{microseconds:06}"
    return str(value) if hasattr(value, "isoformat") else value


class MySQLDatabase:
    dialect = "mysql"

    def __init__(self, connection):
        self.cursor = connection.cursor()

    def load(self, frame):
        self._create_table(_write_schema(frame, 0))
        rows = [list(map(_to_mysql_value, row)) for row in list_rows(frame)]
        self.cursor.executemany(f"INSERT INTO t VALUES ({', '.join(['%s'] * len(rows[0]))})", rows)

    def load_column(self, sql_type, values):
        self._create_table(f"row_index int, c {sql_type}")
        for row_index, value in enumerate(values):
            self.cursor.execute(f"INSERT INTO t VALUES ({row_index}, {value})")

    def _create_table(self, schema):
        self.cursor.execute("DROP TEMPORARY TABLE IF EXISTS t")
        self.cursor.execute(f"CREATE TEMPORARY TABLE t ({schema})")

    def select(self, expression):
        self.cursor.execute(f"SELECT {expression} AS result FROM t ORDER BY row_index")
        return [value for (value,) in self.cursor.fetchall()]


def _to_spark_value(value):
    if isinstance(value, pd.Timestamp):
        return value.to_pydatetime()
    if isinstance(value, pd.Timedelta):
        return value.to_pytimedelta()
    return value.isoformat() if hasattr(value, "hour") else value


class SparkDatabase:
    dialect = "spark"

    def __init__(self, session):
        self.session = session

    def load(self, frame):
        # Arrow input needs no Python worker processes.
        schema = self.session.createDataFrame([], _write_schema(frame, 1)).schema
        columns = zip(*(map(_to_spark_value, row) for row in list_rows(frame)), strict=True)
        table = pa.table(list(map(list, columns)), schema=to_arrow_schema(schema, timezone="UTC"))
        self.session.createDataFrame(table, schema).createOrReplaceTempView("t")

    def load_column(self, sql_type, values):
        sql_type = "string" if sql_type == "text" else sql_type
        rows = ", ".join(f"({i}, CAST({value} AS {sql_type}))" for i, value in enumerate(values))
        self.session.sql(f"SELECT * FROM VALUES {rows} v(row_index, c)").createOrReplaceTempView(
            "t"
        )

    def select(self, expression):
        rows = self.session.sql(f"SELECT row_index, {expression} AS result FROM t").collect()
        return [value for _, value in sorted(rows)]


@contextmanager
def open_mysql():
    """A temporary server on a private socket: ``TREECORE_MYSQLD``, or else Debian's MariaDB."""
    program = os.environ.get("TREECORE_MYSQLD") or shutil.which("mariadbd") or "/usr/sbin/mariadbd"
    with tempfile.TemporaryDirectory() as directory:
        command = [
            program,
            "--no-defaults",
            f"--datadir={directory}",
            f"--user={getpass.getuser()}",
        ]
        if "MariaDB" not in subprocess.check_output([program, "--version"], text=True):
            command.append("--mysqlx=0")
            subprocess.run([*command, "--initialize-insecure"], check=True)
        socket_path = f"{directory}/socket"
        options = ["--skip-networking", "--skip-grant-tables", f"--socket={socket_path}"]
        with subprocess.Popen([*command, *options, "--max-allowed-packet=1G"]) as server:
            try:
                with closing(_wait_for_connection(server, socket_path)) as connection:
                    connection.query("CREATE DATABASE trees CHARACTER SET utf8mb4")
                    connection.select_db("trees")
                    yield MySQLDatabase(connection)
            finally:
                server.kill()


def _wait_for_connection(server, socket_path):
    deadline = time.monotonic() + STARTUP_TIMEOUT
    while True:
        try:
            return pymysql.connect(unix_socket=socket_path, user="root", autocommit=True)
        except pymysql.OperationalError:
            if server.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.1)


@contextmanager
def open_spark():
    """A session in local mode that listens on loopback only."""
    with tempfile.TemporaryDirectory() as directory:
        settings = {
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.host": "127.0.0.1",
            "spark.sql.session.timeZone": "America/St_Johns",
            "spark.sql.warehouse.dir": directory,
            "spark.ui.enabled": "false",
        }
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        with SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as session:
            yield SparkDatabase(session)
