"""Workers under memory limits, on a table of 4 times one limit: `make test-dask-memory`."""

import os
import signal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest

import treecore.dask
from tests.support.clusters import start_cluster
from tests.support.shards import assert_same_model
from treecore import RegressionBooster, RegressionTree
from treecore._sharded.partitions import Partitions

MEMORY_LIMIT = 500 * 10**6  # Python and the libraries take over half of it
FILE_COUNT, ROWS_PER_FILE, COLUMN_COUNT = 125, 100_000, 20


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("table"), np.random.default_rng(0)
    for index in range(FILE_COUNT):
        X = rng.random((ROWS_PER_FILE, COLUMN_COUNT))
        y = np.sin(6 * X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(size=len(X)) / 4
        frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
        frame.to_parquet(directory / f"{index:03}.parquet", compression=None, use_dictionary=False)
    assert sum(path.stat().st_size for path in directory.iterdir()) > 4 * MEMORY_LIMIT
    return directory


@pytest.mark.parametrize(
    "estimator",
    [
        RegressionTree(max_depth=2),
        RegressionBooster(n_estimators=2, max_depth=2, splitter="binned", linear_leaves=False),
    ],
    ids=["tree", "booster"],
)
def test_a_table_beyond_memory_survives_a_killed_worker(
    estimator, directory, tmp_path, monkeypatch
):
    table, start_reduce = dd.read_parquet(directory), Partitions.start_reduce
    exchanges, client_sizes = [], []
    with start_cluster(tmp_path, memory_limit=MEMORY_LIMIT) as client:
        survivor, killed = client.run(os.getpid).values()

        def start_and_kill(self, function, merge):
            wait_for_result = start_reduce(self, function, merge)
            client_sizes.append(psutil.Process().memory_info().rss)
            if function.func.__name__.startswith("answer"):
                exchanges.append(function)
                if len(exchanges) == 3:
                    os.kill(killed, signal.SIGKILL)
            return wait_for_result

        monkeypatch.setattr(Partitions, "start_reduce", start_and_kill)
        initial_size = psutil.Process().memory_info().rss
        estimator.set_params(random_state=0)
        treecore.dask.fit(estimator, table.drop(columns="y"), table["y"], client=client)
        processes = set(client.run(os.getpid).values())
        # A worker that passes its limit is restarted, and would be removed from the cluster too.
        events = [event["action"] for _, event in client.get_events("all")]
        assert survivor in processes and killed not in processes
        assert events.count("remove-worker") == 1
    # The scheduler is in this process too. One array of doubles would take more.
    assert max(client_sizes) - initial_size < 8 * FILE_COUNT * ROWS_PER_FILE
    frame = pd.read_parquet(directory)
    expected = type(estimator)(**estimator.get_params()).fit(frame.drop(columns="y"), frame["y"])
    assert_same_model(estimator, expected)
