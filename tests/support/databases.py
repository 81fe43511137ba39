"""Real SQLite, DuckDB and PostgreSQL databases that evaluate an expression over a frame."""

import os
import secrets
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import pandas as pd
import psycopg
import pytest

# `make test-engines` selects the databases that take too long to start in `make test`.
TESTED_DIALECTS = os.environ.get("TREECORE_DIALECTS", "sqlite duckdb postgres").split()
DATABASE_ERRORS = (sqlite3.Error, duckdb.Error, psycopg.Error)
_POSTGRES_TYPES = {
    "bytes": "bytea",
    "boolean": "boolean",
    "date": "date",
    "floating": "float8",
    "integer": "bigint",
    "time": "time",
    "timedelta64": "interval",
}


def _quote_identifier(name):
    return '"' + name.replace('"', '""') + '"'


def list_rows(frame):
    values = frame.astype(object).where(frame.notna(), None)
    return [(row_index, *row) for row_index, row in enumerate(values.itertuples(index=False))]


def _to_sqlite_value(value):
    if isinstance(value, pd.Timedelta):
        return value.value / 1e9
    return str(value) if hasattr(value, "isoformat") else value


def _get_postgres_type(column):
    if column.dtype == "category":
        column = column.cat.categories
    kind = pd.api.types.infer_dtype(column)
    if kind == "datetime64":
        return "timestamptz" if column.dt.tz else "timestamp"
    return "real" if column.dtype == "float32" else _POSTGRES_TYPES.get(kind, "text")


class Database:
    """Contains one table, ``t``. Its first column, ``row_index``, numbers the rows."""

    def __init__(self, dialect, connection):
        self.dialect = dialect
        self.connection = connection

    def load(self, frame):
        run, names = self.connection.execute, ["row_index", *map(_quote_identifier, frame.columns)]
        run("DROP TABLE IF EXISTS t")
        if self.dialect == "duckdb":
            self.connection.register("source", frame.assign(row_index=range(len(frame))))
            run(f"CREATE TABLE t AS SELECT {', '.join(names)} FROM source")
        elif self.dialect == "sqlite":
            run(f"CREATE TABLE t ({', '.join(names)})")
            rows = [list(map(_to_sqlite_value, row)) for row in list_rows(frame)]
            self.connection.executemany(
                f"INSERT INTO t VALUES ({','.join('?' * len(names))})", rows
            )
        else:
            types = ["int", *(_get_postgres_type(frame[name]) for name in frame)]
            run(f"CREATE TABLE t ({', '.join(map(' '.join, zip(names, types, strict=True)))})")
            with self.connection.cursor().copy("COPY t FROM STDIN") as copy:
                for row in list_rows(frame):
                    copy.write_row(row)

    def load_column(self, sql_type, values):
        """Make ``t`` a table with the one column ``c``, from SQL expressions."""
        run = self.connection.execute
        run("DROP TABLE IF EXISTS t")
        run(f"CREATE TABLE t (row_index int, c {sql_type})")
        for row_index, value in enumerate(values):
            run(f"INSERT INTO t VALUES ({row_index}, {value})")

    def select(self, expression):
        rows = self.connection.execute(f"SELECT {expression} FROM t ORDER BY row_index").fetchall()
        return [value for (value,) in rows]


@contextmanager
def open_database(dialect):
    if dialect in ("mysql", "spark"):
        from .engines import open_mysql, open_spark

        with (open_mysql if dialect == "mysql" else open_spark)() as database:
            yield database
    elif dialect == "postgres":
        with (
            _start_postgres_server() as address,
            psycopg.connect(**address, autocommit=True) as connection,
        ):
            yield Database(dialect, connection)
    else:
        with closing(
            (sqlite3 if dialect == "sqlite" else duckdb).connect(":memory:")
        ) as connection:
            yield Database(dialect, connection)


def _find_postgres_programs():
    candidates = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    if candidates[0] is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("PostgreSQL is not installed: initdb is not in /usr/lib/postgresql or on the PATH")
    return Path(candidates[0]).resolve().parent


@contextmanager
def _start_postgres_server():
    """A temporary server on loopback. PostgreSQL cannot run as root."""
    programs, password = _find_postgres_programs(), secrets.token_hex()
    user = "postgres" if os.geteuid() == 0 else None
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as directory:

        def run(program, *arguments):
            command = [programs / program, "--pgdata=data", *arguments]
            environment = os.environ | {"LD_PRELOAD": ""}  # it hangs under the address sanitizer
            subprocess.run(command, user=user, cwd=directory, env=environment, check=True)

        Path(directory, "password").write_text(password)
        if user:
            shutil.chown(directory, user)
            shutil.chown(Path(directory, "password"), user)
        access = ["--username=test", "--pwfile=password", "--auth=scram-sha-256"]
        run("initdb", *access, "--encoding=UTF8", "--locale=C", "--no-sync")
        settings = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off -c jit=off"
        run("pg_ctl", "start", "--log=log", "--options", settings)
        try:
            login = {"user": "test", "password": password, "dbname": "postgres"}
            yield {"host": "127.0.0.1", "port": port, **login}
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
