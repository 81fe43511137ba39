"""Fits on Dask collections, with real schedulers and workers."""

import time
from collections import Counter
from itertools import chain

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.utils import key_split
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import treecore.dask
from tests.sharded.test_trees import make_table
from tests.support.clusters import start_cluster
from tests.support.generators import make_mixed_frame
from tests.support.shards import assert_same_model, fit_shards
from treecore import ClassificationForest, RegressionBooster, RegressionForest, RegressionTree
from treecore._sharded import pairing, partitions, subtrees


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        dask.config.set({"distributed.scheduler.work-stealing": False}),  # it moves data by timing
        start_cluster(tmp_path_factory.mktemp("dask"), processes=False) as client,
    ):
        yield client


def wait_for_keys(client, expected):
    """Wait until the scheduler and the workers have no keys but the `expected` ones."""
    deadline = time.monotonic() + 20
    while True:
        keys = set(client.cluster.scheduler.tasks)
        keys.update(*client.run(lambda dask_worker: list(dask_worker.data)).values())
        if keys == expected:
            return
        assert time.monotonic() < deadline, keys ^ expected
        time.sleep(0.02)


def test_parquet_files_give_the_local_tree(client, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(partitions, "MAX_TASK_BYTES", 1)
    monkeypatch.setattr(partitions, "MERGE_FAN_IN", 2)
    X, y = make_table(row_count=800)
    table = X.drop(columns=["shop", "street"]).assign(y=y, weight=X.index % 3, row=X.index)
    for index, start in enumerate(range(0, 800, 200)):
        table[start : start + 200].to_parquet(tmp_path / f"{index}.parquet")
    # The filter leaves one partition empty, and the lengths unknown.
    lazy = dd.read_parquet(tmp_path)
    lazy, table = lazy[lazy["row"] >= 250].drop(columns="row"), table[250:].drop(columns="row")
    tree = RegressionTree(min_samples_leaf=15, verbose=True)
    expected = clone(tree).fit(table.iloc[:, :-2], table["y"], table["weight"])
    arguments = lazy.drop(columns=["y", "weight"]), lazy["y"], lazy["weight"]
    assert treecore.dask.fit(tree, *arguments, client=client) is tree
    assert_same_model(tree, expected)
    assert "exchange" in capsys.readouterr().err
    wait_for_keys(client, set())


@pytest.mark.parametrize(
    "estimator",
    [RegressionForest(2, max_depth=2), RegressionBooster(n_estimators=3, max_depth=2)],
    ids=["forest", "booster"],
)
def test_replacing_a_worker_gives_the_same_model(client, estimator, monkeypatch):
    X, y = make_table(row_count=600)
    X, estimator = X[["normal", "gaps", "few"]].to_numpy(), estimator.set_params(random_state=0)
    submit, calls = partitions.Partitions._submit, []

    def replace_worker_and_submit(self, graph, results):
        calls.append(graph)
        if len(calls) == 9:
            [address] = client.who_has(self.futures)[self.futures[0].key]
            scheduler = client.cluster.scheduler
            client.sync(scheduler.remove_worker, address, stimulus_id="test", close=True)
            client.cluster.scale(len(client.cluster.worker_spec) + 1)
        return submit(self, graph, results)

    expected = fit_shards(clone(estimator), X, y, cuts=())
    monkeypatch.setattr(partitions.Partitions, "_submit", replace_worker_and_submit)
    treecore.dask.fit(estimator, da.from_array(X, (200, 2)), da.from_array(y, 200), client=client)
    assert len(calls) > 9
    assert_same_model(estimator, expected, 0)


def test_small_files_are_read_in_one_task_each_and_concatenated(client, tmp_path, monkeypatch):
    X, y = make_table(row_count=600)
    table = X[["normal", "gaps", "few"]].assign(y=y)
    for index in range(24):
        table[25 * index : 25 * index + 25].to_parquet(tmp_path / f"{index:02}.parquet")
    lazy, shard_counts = dd.read_parquet(tmp_path), []
    update = partitions.Partitions.update

    def count_and_update(self, *arguments):
        shard_counts.append(len(self.futures))
        update(self, *arguments)

    monkeypatch.setattr(partitions.Partitions, "update", count_and_update)
    tree = RegressionTree(max_depth=2)
    treecore.dask.fit(tree, lazy.drop(columns="y"), lazy["y"], client=client)
    assert_same_model(tree, clone(tree).fit(table.drop(columns="y"), y))
    assert 8 <= shard_counts[0] <= 12
    wait_for_keys(client, set())
    held = pairing.pair_partitions(client, lazy.drop(columns="y"), lazy["y"], None)
    client.gather(held.futures)
    assert len(client.cluster.scheduler.tasks) == 24
    held.release()
    wait_for_keys(client, set())


def test_partitions_that_do_not_line_up_are_an_error(client):
    X, y = make_mixed_frame(100)
    y, frame = pd.Series(y), dd.from_pandas(X, npartitions=2)
    for target, error, message in [
        (y, TypeError, "y must be a Dask"),
        (dd.from_pandas(y, npartitions=3), ValueError, "2 partitions, but y has 3"),
        (da.from_array(y.to_numpy(), ((40, 60),)), ValueError, "50 rows in X, but [46]0 in y"),
        (dd.from_pandas(y[::-1], npartitions=2, sort=False), ValueError, "different indexes"),
    ]:
        with pytest.raises(error, match=message):
            treecore.dask.fit(RegressionTree(), frame, target, client=client)
    with pytest.raises(ValueError, match="X must have a row for each sample and columns"):
        treecore.dask.fit(RegressionTree(), frame[[]], frame["a"], client=client)
    wait_for_keys(client, set())


def test_no_worker_receives_the_rows_of_another_whole(client, monkeypatch):
    monkeypatch.setattr(subtrees, "MIN_TASK_BYTES", 1)
    X = np.random.default_rng(0).random((2000, 3))
    halves = zip(np.split(X, 2), client.nthreads(), strict=True)
    futures = [client.submit(np.copy, half, workers=worker) for half, worker in halves]
    table = da.concatenate([da.from_delayed(future, (1000, 3), float) for future in futures])
    client.run(lambda dask_worker: dask_worker.transfer_incoming_log.clear())
    treecore.dask.fit(RegressionTree(), table, table[:, 0], client=client)
    logs = client.run(lambda dask_worker: list(dask_worker.transfer_incoming_log)).values()
    names = {key_split(key) for entry in chain(*logs) for key in entry["keys"]}
    assert names == {"treecore_piece"}


def test_a_joining_worker_gets_partitions(client, monkeypatch):
    monkeypatch.setattr(partitions, "BALANCE_INTERVAL", 0)
    first, *others = client.nthreads()
    held = partitions.Partitions(client, client.map(np.ones, [99] * 6, pure=False, workers=first))
    held._balance_time = 0  # as if the others had joined since
    assert sum(held.reduce(len, list)) == 6
    counts = Counter(chain(*client.who_has(held.futures).values()))
    assert counts == dict.fromkeys([first, *others], 6 // (1 + len(others)))
    held.release()


def test_a_join_runs_once_for_all_arguments(client):
    table = pd.DataFrame({"key": np.arange(200), "x": np.arange(200) * 37 % 200})
    labels = pd.DataFrame({"key": table["key"], "y": table["x"] > 70})[::-1]
    with client.as_current():
        joined = dd.from_pandas(table, 2).merge(dd.from_pandas(labels, 2, sort=False), on="key")
        X, y = joined[["x"]], joined["y"]
        tree = treecore.dask.fit(RegressionTree(), X, y, client=client)
        assert tree.tree_.threshold.tolist() == [70.5, -2, -2]
        # A conversion to an array optimizes one argument alone, which gives it its own shuffle.
        with pytest.raises(ValueError, match="separate shuffles or joins"):
            treecore.dask.fit(tree, X.to_dask_array(), y.to_dask_array(), client=client)


def test_an_interrupt_leaves_only_the_users_data(client, monkeypatch):
    frame, y = make_mixed_frame(100)
    table = client.persist(dd.from_pandas(frame.assign(y=y), npartitions=2))
    client.gather(client.futures_of(table))
    keys, reduce = set(client.cluster.scheduler.tasks), partitions.Partitions.start_reduce

    def reduce_until_growth(self, function, merge):
        if function.func.__name__ == "answer_requests":
            raise KeyboardInterrupt
        return reduce(self, function, merge)

    monkeypatch.setattr(partitions.Partitions, "start_reduce", reduce_until_growth)
    with pytest.raises(KeyboardInterrupt) as interrupt:
        treecore.dask.fit(RegressionTree(), table[["a", "b"]], table["y"], client=client)
    assert interrupt.tb is not None  # its frames still refer to the futures
    wait_for_keys(client, keys)
    assert client.compute(table["y"].sum()).result() == pytest.approx(y.sum())


@pytest.mark.parametrize(
    ("method", "arguments"),
    [("predict_proba", {}), ("apply", {}), ("shap_values", {}), ("get_reason_codes", {"top": 1})],
)
def test_predict_takes_any_row_method(method, arguments):
    frame, y = make_mixed_frame(60)
    model = ClassificationForest(3, random_state=0).fit(frame, y.round().clip(2, 4))
    rows = dd.from_pandas(frame, npartitions=3).map_partitions(lambda part: part[part.index >= 25])
    actual = treecore.dask.predict(model, rows, method, **arguments).compute(scheduler="sync")
    expected = getattr(model, method)(frame[25:], **arguments)
    if method == "get_reason_codes":
        assert actual.tolist() == expected
    else:
        assert_allclose(actual, expected)


def test_predict_gives_sparse_paths_and_stacks_outputs():
    X = np.random.default_rng(0).random((40, 2))
    model = ClassificationForest(2).fit(X, (X * [2, 3]).astype(int))
    blocks = da.from_array(X, 15)
    paths = treecore.dask.predict(model, blocks, "decision_path").compute(scheduler="sync")
    assert_array_equal(paths.toarray(), model.decision_path(X)[0].toarray())
    stacked = treecore.dask.predict(model, blocks, "predict_proba").compute(scheduler="sync")
    first, second = model.predict_proba(X)
    assert_array_equal(stacked, np.dstack([np.c_[first, np.zeros(40)], second]))
    with pytest.raises(ValueError, match="method must be one of predict, predict_proba"):
        treecore.dask.predict(model, blocks, "score")
