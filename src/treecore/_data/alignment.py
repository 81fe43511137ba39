"""Reject pandas arguments that describe the same rows in different orders."""

import sys
from typing import Any

import numpy as np


def check_alignment(**arguments: Any) -> None:
    """Raise ValueError if two pandas arguments have the same index labels in different orders.

    Rows are matched in order, so such arguments would pair the wrong rows.
    """
    pandas = sys.modules.get("pandas")
    if pandas is None:
        return
    indexes: dict[str, Any] = {}
    for name, value in arguments.items():
        if not isinstance(value, (pandas.Series, pandas.DataFrame)):
            continue
        for other_name, other_index in indexes.items():
            if _is_reordered(other_index, value.index):
                raise ValueError(
                    f"The indexes of {other_name} and {name} contain the same labels in different "
                    f"orders. Pass `{name}.loc[{other_name}.index]` to match rows by label (labels "
                    f"must be unique), or `{name}.to_numpy()` to match them in order."
                )
        indexes[name] = value.index


def _is_reordered(first: Any, second: Any) -> bool:
    if len(first) != len(second) or first.equals(second):
        return False
    codes, labels = first.append(second).factorize(use_na_sentinel=False)
    first_codes, second_codes = codes.reshape(2, -1)
    # `equals` also distinguishes some dtypes whose labels are equal.
    return not np.array_equal(first_codes, second_codes) and np.array_equal(
        np.bincount(first_codes, minlength=len(labels)),
        np.bincount(second_codes, minlength=len(labels)),
    )
