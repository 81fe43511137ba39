import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from distributed import WorkerPlugin
from numpy.testing import assert_array_equal

import treecore.dask
from tests.support.clusters import start_cluster
from tests.support.generators import (
    assert_same_trees,
    make_classification_data,
    make_mixed_frame,
    make_regression_data,
)
from treecore import BoostedStumps, ClassificationForest, RegressionForest, RegressionTree


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("dask")) as client:
        yield client


def test_the_cluster_grows_the_local_forest(client, capsys):
    frame, y = make_mixed_frame(500)
    weights = np.random.default_rng(0).integers(0, 3, 500)
    options = {"oob_score": True, "quantiles": True, "ccp_alpha": 1e-4, "random_state": 0}
    local = RegressionForest(60, **options).fit(frame, y, weights)
    remote = RegressionForest(60, verbose=True, **options)
    assert treecore.dask.fit(remote, frame, y, weights, client=client) is remote
    assert_same_trees(remote, local)
    assert remote.oob_score_ == local.oob_score_
    assert_array_equal(remote.predict_quantiles(frame, 0.2), local.predict_quantiles(frame, 0.2))
    assert vars(remote).keys() == vars(local).keys()
    assert "60/60" in capsys.readouterr().err


def test_the_cluster_fits_a_sparse_matrix(client):
    X = scipy.sparse.random_array((200, 300), density=0.05, rng=0)
    y = X @ np.arange(300.0)
    remote = treecore.dask.fit(RegressionForest(4, random_state=0), X, y, client=client)
    assert_same_trees(remote, RegressionForest(4, random_state=0).fit(X, y))


def test_a_warm_start_in_shared_tasks(client, monkeypatch):
    monkeypatch.setattr(treecore.dask, "_MAX_TASKS", 3)
    X, y = make_classification_data()
    options = {"class_weight": "balanced_subsample", "warm_start": True, "random_state": 1}
    forest = ClassificationForest(3, **options).fit(X, y).set_params(n_estimators=13)
    treecore.dask.fit(forest, X, y, client=client)
    assert_same_trees(forest, ClassificationForest(13, **options).fit(X, y))


def test_the_cluster_predicts_what_the_model_does(client):
    frame, y = make_mixed_frame()
    model = BoostedStumps(10).fit(frame, np.where(y > 4, "high", "low"))
    lazy = treecore.dask.predict(model, dd.from_pandas(frame, npartitions=3))
    assert client.compute(lazy).result().tolist() == model.predict(frame).tolist()


def count_finished_tasks(dask_worker):
    return dask_worker.state.executed_count


def count_table_transfers(dask_worker):
    return sum(
        "store_grower" in key for log in dask_worker.transfer_incoming_log for key in log["keys"]
    )


def test_workers_share_the_trees_and_get_the_table_once(client):
    done, fetched = (
        client.run(count_finished_tasks),
        sum(client.run(count_table_transfers).values()),
    )
    treecore.dask.fit(RegressionForest(60), *make_regression_data(4000), client=client)
    assert all(
        count > done[worker] + 1 for worker, count in client.run(count_finished_tasks).items()
    )
    assert sum(client.run(count_table_transfers).values()) == fetched + 1


@pytest.mark.parametrize(
    ("change", "answer"),
    [("sys.modules['treecore.dask'] = None", "ModuleNotFound"), ("d.__version__ = '0.0'", "0.0")],
)
def test_a_worker_without_this_treecore_is_an_error_rather_than_a_hang(client, change, answer):
    client.run(exec, f"import sys, treecore.dask as d; {change}", {})
    try:
        with pytest.raises(RuntimeError, match=f"on every Dask worker.*{answer}"):
            treecore.dask.fit(RegressionForest(2), *make_regression_data(), client=client)
    finally:
        client.run(exec, "import sys; del sys.modules['treecore.dask']", {})


def test_losing_a_worker_gives_the_same_forest(client, tmp_path):
    class Crash(WorkerPlugin):
        """Ends the worker that unpacked the table, once, as it starts on its third tree."""

        has_table, n_started = False, 0

        def transition(self, key, start, finish, **_):
            if finish != "executing" or (tmp_path / "crashed").exists():
                return
            self.has_table |= "store_grower" in key
            self.n_started += self.has_table
            if self.n_started == 4:
                (tmp_path / "crashed").touch()
                os._exit(1)

    X, y = make_regression_data(5000)
    client.register_plugin(Crash(), name="crash")
    forest = treecore.dask.fit(RegressionForest(40, random_state=0), X, y, client=client)
    assert (tmp_path / "crashed").exists()
    assert_same_trees(forest, RegressionForest(40, random_state=0).fit(X, y))


def test_fit_rejects_invalid_arguments(client):
    X, y = make_regression_data()
    with pytest.raises(TypeError, match="RegressionForest or ClassificationForest"):
        treecore.dask.fit(RegressionTree(), X, y, client=client)
    with pytest.raises(TypeError, match="client must be"):
        treecore.dask.fit(RegressionForest(), X, y, client=None)
    with pytest.raises(TypeError, match=r"y\.compute"):
        treecore.dask.fit(RegressionForest(), X, da.from_array(y), client=client)


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("model_class", [RegressionTree, ClassificationForest])
def test_predict_maps_over_arrays_and_frames(model_class, n_outputs):
    X, y = make_regression_data()
    y = np.c_[y.round(), X[:, 3] > 0.5][:, :n_outputs].squeeze()
    model = model_class().fit(X, y)
    lazy = treecore.dask.predict(model, da.from_array(X, chunks=((70, 0, 130), 2)))
    assert (lazy.shape, lazy.dtype) == (y.shape, y.dtype)
    assert_array_equal(lazy.compute(), model.predict(X))

    frame = dd.from_pandas(pd.DataFrame(X, index=np.arange(200) + 1000), npartitions=4)
    later_rows = frame.map_partitions(lambda partition: partition[partition.index >= 1060])
    actual = treecore.dask.predict(model, later_rows).compute()
    assert actual.index.tolist() == list(range(1060, 1200))
    assert_array_equal(actual, model.predict(X[60:]))
    unknown_lengths = treecore.dask.predict(model, frame.to_dask_array())
    assert_array_equal(unknown_lengths.compute(), model.predict(X))


def test_predict_is_lazy_and_unaffected_by_a_later_fit():
    X, y = make_regression_data()
    model = RegressionTree().fit(X, y)
    expected = model.predict(np.zeros((3, 5)))
    terabytes = da.zeros((10**11, 5), chunks=((3, 10**11 - 3), 5))
    lazy = treecore.dask.predict(model, terabytes)
    model.fit(X, -y)
    assert lazy.shape == (10**11,)
    assert_array_equal(lazy.blocks[0].compute(), expected)


def test_predict_rejects_invalid_arguments():
    X, y = make_regression_data()
    with pytest.raises(ValueError, match="not fitted"):
        treecore.dask.predict(RegressionTree(), da.from_array(X))
    with pytest.raises(TypeError, match="Dask array"):
        treecore.dask.predict(RegressionTree().fit(X, y), X)
    with pytest.raises(TypeError, match="treecore estimator"):
        treecore.dask.predict(object(), da.from_array(X))


@pytest.mark.parametrize("outputs", [["name"], ["name", "count"], ["count", "flag"], ["size"] * 2])
def test_predictions_have_their_declared_types_and_are_written_to_parquet(outputs, tmp_path):
    X = pd.DataFrame({"x": np.arange(40.0)})
    flag = X["x"] > 19
    targets = {
        "name": np.where(flag, "b", "a"),
        "count": flag * 3,
        "flag": flag,
        "size": X["x"] / 3,
    }
    y = pd.DataFrame(targets)[outputs].set_axis(range(len(outputs)), axis=1)
    model = (RegressionTree() if "size" in outputs else ClassificationForest(2)).fit(X, y.squeeze())
    rows = dd.from_pandas(X, npartitions=4)
    lazy = treecore.dask.predict(model, rows[rows["x"] >= 10])  # the first partition is empty
    lazy = lazy.to_frame() if lazy.ndim == 1 else lazy
    assert lazy.dtypes.tolist() == lazy.compute().dtypes.tolist() == y.dtypes.tolist()
    lazy.to_parquet(tmp_path)
    stored = dd.read_parquet(tmp_path).compute()
    assert stored.to_numpy().squeeze().tolist() == model.predict(X[10:]).tolist()
