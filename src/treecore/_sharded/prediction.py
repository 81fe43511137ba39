"""Apply a method with a result for each row to the blocks of a Dask collection."""

import copy
from typing import Any

import dask
import numpy as np
import pandas as pd

from treecore._data.sparse import is_sparse
from treecore._estimators.base import Estimator

ROW_METHODS = (
    *("predict", "predict_proba", "predict_log_proba", "predict_raw", "predict_quantiles"),
    *("decision_function", "apply", "decision_path", "shap_values", "shap_interaction_values"),
    "get_reason_codes",
)


class RowMethod:
    """A method and its arguments. `empty` is its result for no rows."""

    def __init__(self, estimator: Estimator, name: str, arguments: dict[str, Any]) -> None:
        # A copy, so that a later fit cannot change the result. Dask supplies the parallelism.
        self.estimator = copy.copy(estimator).set_params(n_jobs=estimator.n_jobs or 1)
        self.name, self.arguments = name, arguments
        schema = estimator._get_model().schema
        row: Any = np.full((1, len(schema.columns)), np.nan)
        self.empty = self.call(pd.DataFrame(row, columns=schema.names) if schema.named else row)[:0]

    def call(self, X: Any) -> Any:
        result = getattr(self.estimator, self.name)(X, **self.arguments)
        if isinstance(result, tuple):  # an ensemble's paths, and the offsets of its trees
            return result[0]
        if self.name == "get_reason_codes":
            rows = result if self.estimator.n_outputs_ == 1 else zip(*result, strict=True)
            return np.fromiter(rows, object, X.shape[0])
        if not isinstance(result, list):
            return result
        width, fill = max(part.shape[1] for part in result), -np.inf if "log" in self.name else 0
        paddings = [((0, 0), (0, width - part.shape[1])) for part in result]
        pairs = zip(result, paddings, strict=True)
        return np.stack(
            [np.pad(part, padding, constant_values=fill) for part, padding in pairs], -1
        )


def _apply_to_block(block: Any, method: RowMethod) -> Any:
    return method.call(block) if block.shape[0] else method.empty


def _apply_to_partition(partition: Any, method: RowMethod) -> Any:
    result, dtypes = _apply_to_block(partition, method), []
    name = "prediction" if method.name == "predict" else method.name
    if method.name == "predict":
        # pandas infers a dtype from the values, so an empty partition would get another one.
        dtypes = [pd.Series(labels).dtype for labels in method.estimator._get_model().classes or ()]
    if result.ndim == 1:
        return pd.Series(result, partition.index, *dtypes, name=name)
    # Parquet takes only text as column names.
    names = [f"{name}_{index}" for index in range(result.shape[1])]
    frame = pd.DataFrame(result, partition.index, names)
    return frame.astype(dict(zip(names, dtypes, strict=True))) if dtypes else frame


def map_row_method(estimator: Estimator, X: Any, name: str, arguments: dict[str, Any]) -> Any:
    available = [method for method in ROW_METHODS if hasattr(estimator, method)]
    if name not in available:
        raise ValueError(
            f"method must be one of {', '.join(available)} for a {type(estimator).__name__}; "
            f"got {name!r:.200}."
        )
    if "offset" in arguments:
        raise ValueError("offset differs by block. Use method='predict_raw', and add it to that.")
    method = RowMethod(estimator, name, arguments)
    shared, empty = dask.delayed(method, traverse=False), method.empty
    if not hasattr(X, "map_partitions"):
        blocks, row_counts = X.rechunk({1: -1}).to_delayed().ravel(), X.chunks[0]
    elif empty.ndim > 2 or is_sparse(empty):
        blocks, row_counts = X.to_delayed(), [np.nan] * X.npartitions
    else:
        meta = _apply_to_partition(X._meta, method)
        return X.map_partitions(_apply_to_partition, shared, meta=meta)
    from dask.array import concatenate, from_delayed

    apply = dask.delayed(_apply_to_block)
    return concatenate(
        [
            from_delayed(apply(block, shared), (count, *empty.shape[1:]), meta=empty)
            for block, count in zip(blocks, row_counts, strict=True)
        ]
    )
