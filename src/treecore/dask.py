"""Training on a Dask cluster, and predictions over Dask collections."""

from dataclasses import dataclass
from typing import Any

from treecore import __version__
from treecore._common.optional import import_optional
from treecore._common.progress import track_progress
from treecore._ensemble.forest_growth import TreeGrower, TreeTask, executor_override
from treecore._estimators.base import Estimator
from treecore._estimators.forest import ClassificationForest, RegressionForest
from treecore._tree.tree import Tree

__all__ = ["fit", "predict"]


# A task costs the scheduler about a millisecond, so very many trees share tasks.
_MAX_TASKS = 1000


def fit[AnyEstimator: Estimator](
    estimator: AnyEstimator, X: Any, y: Any, sample_weight: Any = None, *, client: Any
) -> AnyEstimator:
    """Fit an estimator on a Dask cluster.

    If `X` is a Dask array or dataframe, its rows stay on the workers, and the model does not
    depend on their partitioning. If it is in memory, each worker gets it once and grows whole
    trees of a forest, and the result equals ``forest.fit``.

    Parameters
    ----------
    estimator : estimator
        Fitted in place, and returned: a `RegressionTree`, `ClassificationTree`, `Stump`, forest
        or booster for Dask collections, and a forest otherwise.
    X, y, sample_weight
        As for ``fit``: all in memory, or all Dask collections with the same partitions.
    client : distributed.Client
    """
    if not isinstance(client, _import_distributed().Client) or client.asynchronous:
        raise TypeError(f"client must be a synchronous distributed.Client, not {client!r:.200}.")
    dask = import_optional("dask", "dask")
    if dask.is_dask_collection(X):
        from treecore._sharded.fit import check_estimator, fit_on_shards

        check_estimator(estimator)
        _check_workers(client)
        with _allow_large_graphs():
            fit_on_shards(estimator, X, y, sample_weight, client)
        return estimator
    if not isinstance(estimator, RegressionForest | ClassificationForest):
        raise TypeError(
            "For an X in memory, estimator must be a RegressionForest or ClassificationForest, not "
            f"{estimator!r:.200}. Use its own fit, or pass Dask collections."
        )
    for name, argument in (("y", y), ("sample_weight", sample_weight)):
        if dask.is_dask_collection(argument):
            raise TypeError(f"X is in memory, so pass {name}.compute(), not {name}.")
    with executor_override.set(DaskExecutor(client, bool(estimator.verbose))):
        estimator.fit(X, y, sample_weight)
    return estimator


def _allow_large_graphs() -> Any:
    no_warning = {"distributed.admin.large-graph-warning-threshold": 2**62}
    return import_optional("dask", "dask").config.set(no_warning)


def _import_distributed() -> Any:
    return import_optional("distributed", "distributed")


@dataclass(frozen=True)
class DaskExecutor:
    """Grows trees on the workers of `client`."""

    client: Any
    verbose: bool

    def grow_trees(self, grower: TreeGrower, tasks: list[TreeTask]) -> list[Tree]:
        client = self.client
        _check_workers(client)
        # As the result of a task, unlike scattered data, the table outlives any loss of workers.
        with _allow_large_graphs():
            table = client.submit(_store_grower, grower, pure=False)
        size = -(-len(tasks) // _MAX_TASKS)
        batches = [tasks[first : first + size] for first in range(0, len(tasks), size)]
        futures = client.map(_grow_batch, batches, grower=table, pure=False)
        grown = {}
        try:
            with track_progress(self.verbose, "task", len(futures)) as advance:
                completed = _import_distributed().as_completed(futures, loop=client.loop)
                for finished in completed.batches():
                    for future, trees in zip(finished, client.gather(finished), strict=True):
                        grown[future.key] = trees
                        advance()
        finally:
            client.cancel([table, *futures])
        return [tree for future in futures for tree in grown[future.key]]


def _check_workers(client: Any) -> None:
    # A worker that cannot unpickle a task shuts down, and the task would then wait for ever.
    for address, version in client.run(_get_version, on_error="return").items():
        if version != _get_version() and not isinstance(
            version, OSError
        ):  # OSError: a worker just lost
            raise RuntimeError(
                f"Install treecore {_get_version()} on every Dask worker. "
                f"The version check on {address} returned {version!r}."
            )


def _get_version() -> str:
    return __version__


def _store_grower(grower: TreeGrower) -> TreeGrower:
    return grower


def _grow_batch(tasks: list[TreeTask], grower: TreeGrower) -> list[Tree]:
    return [grower.grow_tree(task) for task in tasks]


def predict(model: Estimator, X: Any, method: str = "predict", **arguments: Any) -> Any:
    """Apply a model to a Dask array or dataframe lazily, one block of rows at a time.

    Parameters
    ----------
    model : fitted estimator
    X : dask.array.Array or dask.dataframe.DataFrame
    method : str, default="predict"
        Any method with a result for each row, such as ``"predict_proba"``, ``"apply"`` or
        ``"shap_values"``.
    **arguments
        Its other arguments, such as ``q`` of ``predict_quantiles``. Every block gets the same.

    Returns
    -------
    dask.array.Array, dask.dataframe.Series or dask.dataframe.DataFrame
        An array for an array. For a dataframe, a series with its index, or a dataframe with the
        columns ``prediction_0``, ``prediction_1``, ...; other methods put their own name in place
        of ``prediction``. A sparse result, or one of more than two dimensions, is always an array.
        A list with an entry for each output is stacked along a last axis, padded with zeros.
    """
    dask = import_optional("dask", "dask")
    if not isinstance(model, Estimator):
        raise TypeError(f"model must be a fitted treecore estimator, not {model!r:.200}.")
    if not dask.is_dask_collection(X) or getattr(X, "ndim", None) != 2:
        raise TypeError(
            f"X must be a two-dimensional Dask array or a Dask dataframe, not {type(X).__name__}. "
            "For a table in memory, call model.predict."
        )
    from treecore._sharded.prediction import map_row_method

    return map_row_method(model, X, method, arguments)
