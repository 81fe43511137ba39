"""Learners on local clusters of two cores. Each reads the table from Parquet before it is timed."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.data import Table
from bench.learners import Learner
from bench.measures import Measurement

CORE_COUNT = 2
ROWS_PER_FILE = 250_000
LOOPBACK = "127.0.0.1"
MAX_REPEATED_SECONDS = 35  # a shorter fit is run twice, since the first also warms up the process

# Fits, and returns a function that predicts the first file.
type Fit = Callable[[], Callable[[], np.ndarray]]


@contextmanager
def write_files(table: Table) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as directory:
        count = max(CORE_COUNT, len(table.y) // ROWS_PER_FILE)
        paths = [str(Path(directory, f"{index:03}.parquet")) for index in range(count)]
        parts = zip(paths, *(np.array_split(a, count) for a in (table.X, table.y)), strict=True)
        for path, X, y in parts:
            frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
            frame.to_parquet(path, compression=None, use_dictionary=False)
        yield paths


class DaskLearner(Learner):
    """treecore on one single-threaded worker process for each core."""

    name = package = "treecore"

    def __init__(self, class_name: str = "", **parameters: Any) -> None:
        super().__init__(**parameters)
        self.class_name = class_name

    @contextmanager
    def load_files(self, paths: list[str]) -> Iterator[Fit]:
        import dask.dataframe
        from distributed import Client, LocalCluster, wait

        with (
            LocalCluster(
                n_workers=CORE_COUNT,
                threads_per_worker=1,
                host=LOOPBACK,
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"},
            ) as cluster,
            Client(cluster) as client,
        ):
            workers = cycle(client.nthreads())  # Dask gives more to the worker that starts first
            parts = [client.submit(pd.read_parquet, path, workers=next(workers)) for path in paths]
            wait(parts)
            frame = dask.dataframe.from_delayed(parts, verify_meta=False).persist()
            wait(frame)
            X, y = frame.drop(columns="y"), frame["y"]
            self.warm_up(client, *(a.map_partitions(lambda p: p[:30]) for a in (X, y)))
            first = pd.read_parquet(paths[0]).drop(columns="y")
            yield lambda: partial(self.fit_collections(client, X, y), first)

    def warm_up(self, client: Any, X: Any, y: Any) -> None:
        """Make the workers import the library."""
        changes = {"n_estimators": 2} if "n_estimators" in self.parameters else {}
        type(self)(self.class_name, **self.parameters | changes).fit_collections(client, X, y)

    def fit_collections(self, client: Any, X: Any, y: Any) -> Callable[[pd.DataFrame], np.ndarray]:
        estimator = getattr(import_module("treecore"), self.class_name)(**self.parameters)
        return import_module("treecore.dask").fit(estimator, X, y, client=client).predict


class XGBoostDask(DaskLearner):
    name, package = "xgboost.dask", "xgboost"

    def fit_collections(self, client: Any, X: Any, y: Any) -> Callable[[pd.DataFrame], np.ndarray]:
        import xgboost.dask
        from xgboost.collective import Config

        parameters = dict(self.parameters)
        round_count, config = parameters.pop("n_estimators"), Config(tracker_host_ip=LOOPBACK)
        matrix = xgboost.dask.DaskQuantileDMatrix(client, X, y)
        result = xgboost.dask.train(client, parameters, matrix, round_count, coll_cfg=config)
        return result["booster"].inplace_predict


class SparkLearner(Learner):
    """MLlib in local mode, at its default of 32 bins, on a cached column of vectors."""

    name, package = "Spark MLlib", "pyspark"

    @contextmanager
    def load_files(self, paths: list[str]) -> Iterator[Fit]:
        from pyspark.ml.feature import VectorAssembler
        from pyspark.ml.regression import DecisionTreeRegressor, RandomForestRegressor
        from pyspark.sql import SparkSession

        os.environ |= {"SPARK_LOCAL_IP": LOOPBACK, "PYSPARK_PYTHON": sys.executable}
        settings = {"driver.host": LOOPBACK, "driver.bindAddress": LOOPBACK, "driver.memory": "8g"}
        settings |= {"ui.enabled": "false", "ui.showConsoleProgress": "false", "log.level": "ERROR"}
        builder = SparkSession.builder.master(f"local[{CORE_COUNT}]")
        with builder.config(
            map={f"spark.{k}": v for k, v in settings.items()}
        ).getOrCreate() as spark:

            def read_files(*paths: str) -> Any:
                frame = spark.read.parquet(*paths)
                assembler = VectorAssembler(inputCols=frame.columns[:-1], outputCol="features")
                return assembler.transform(frame).selectExpr("features", "y as label")

            def predict(model: Any) -> np.ndarray:
                rows = model.transform(read_files(paths[0])).select("prediction").collect()
                return np.array(rows).ravel()

            estimator_class = (
                RandomForestRegressor if "numTrees" in self.parameters else DecisionTreeRegressor
            )
            estimator, frame = (
                estimator_class(seed=0, **self.parameters),
                read_files(*paths).cache(),
            )
            frame.count()
            estimator.fit(frame.limit(2000))
            yield lambda: partial(predict, estimator.fit(frame))


def count_loopback_bytes() -> int:
    """Linux only. Other programs' traffic counts too."""
    import psutil

    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def _time_fit(fit: Fit) -> tuple[float, int, Callable[[], np.ndarray]]:
    """Return the seconds, the bytes sent and the result."""
    sent, start = count_loopback_bytes(), time.perf_counter()
    predict = fit()
    return time.perf_counter() - start, count_loopback_bytes() - sent, predict


# The latest fit of each learner, by quantity.
_results: dict[tuple[Learner, int], dict[str, Measurement]] = {}


def measure_cluster_fit(quantity: str, learner: Any, table: Table) -> Measurement:
    """Measure a fit's ``time``, ``bytes`` sent or ``error``. One fit serves each quantity once."""
    key = learner, len(table.y)
    if quantity not in _results.get(key, ()):
        with write_files(table) as paths, learner.load_files(paths) as fit:
            seconds, sent, predict = _time_fit(fit)
            if seconds < MAX_REPEATED_SECONDS:
                seconds = min(seconds, _time_fit(fit)[0])
            predicted = predict()
        y = table.y[: len(predicted)]
        error = float(np.mean((predicted - y) ** 2) / np.var(y))
        _results[key] = {
            "time": Measurement(seconds, work={"error": error}),
            "bytes": Measurement(sent, "B"),
            "error": Measurement(error, "of variance"),
        }
    return _results[key].pop(quantity)
