"""Checked by mypy, never run. An ignore comment that is not needed is an error too."""

from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import treecore


def check_readme_example(X: Any, y: Any) -> None:
    model = treecore.ClassificationTree(ccp_alpha="cv").fit(X, y)
    assert_type(model.to_text(), str)
    model.plot().figure.savefig("tree.png")
    model.save("species.treecore")
    print(treecore.load("species.treecore").predict(X.head()))


def check_results_are_typed(X: Any, forest: treecore.ClassificationForest) -> None:
    assert_type(forest.predict_proba(X), NDArray[np.float64])
    assert_type(forest.classes_, NDArray[Any])
    assert_type(treecore.CustomTree().predict_proba(X), NDArray[np.float64])
    assert_type(treecore.load("path", treecore.Stump), treecore.Stump)
    treecore.load("path").predcit(X)  # type: ignore[union-attr]


def check_misspelled_words_are_errors() -> None:
    treecore.ClassificationTree(criterion="ginni")  # type: ignore[arg-type]
    treecore.RegressionForest(criterion="gini")  # type: ignore[arg-type]
    treecore.OptimalClassificationTree(criterion="entropy")  # type: ignore[arg-type]
    treecore.RegressionTree(ccp_alpha="cv1se")  # type: ignore[arg-type]
    treecore.Stump().to_sql("postgresql")  # type: ignore[arg-type]
