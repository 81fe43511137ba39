"""``save`` and ``load``."""

import os
import sys
from typing import IO, TYPE_CHECKING, overload

from treecore._ensemble.adaboost import BoostingResults
from treecore._estimators.base import Estimator
from treecore._estimators.state import decode_state
from treecore._model.links import Link
from treecore._model.model import Model

if TYPE_CHECKING:  # these modules import this one
    from treecore._estimators.boosting import BoostedStumps
    from treecore._estimators.cart import ClassificationTree, RegressionTree
    from treecore._estimators.forest import ClassificationForest, RegressionForest
    from treecore._estimators.gradient_boosting import ClassificationBooster, RegressionBooster
    from treecore._estimators.model_tree import ModelTree
    from treecore._estimators.optimal import OptimalClassificationTree, OptimalRegressionTree
    from treecore._estimators.stump import Stump

type SavableEstimator = (
    RegressionTree
    | ClassificationTree
    | ModelTree
    | OptimalRegressionTree
    | OptimalClassificationTree
    | Stump
    | BoostedStumps
    | RegressionForest
    | ClassificationForest
    | RegressionBooster
    | ClassificationBooster
)


def save(self: Estimator, path: str | os.PathLike[str] | IO[bytes]) -> None:
    """Write the fitted estimator to one file, for `treecore.load`. It contains no pickle.

    If saving fails, a file that was at ``path`` is unchanged.

    Parameters
    ----------
    path : str, path or binary file object
        Used as given; ``.treecore`` is the usual suffix. A file object is written from its
        position, and is left open.
    """
    from treecore._serialization.model_file import ModelFileContents, write_model

    name = type(self).__name__
    if _find_savable_class(name) is not type(self):
        raise TypeError(f"A model file cannot store the code of {name}. Use pickle for it.")
    state, parameters = self._get_state(), self.get_params(deep=False)
    write_model(path, ModelFileContents(name, parameters, state.model, state.encode_results()))


@overload
def load(path: str | os.PathLike[str] | IO[bytes]) -> SavableEstimator: ...
@overload
def load[E: Estimator](path: str | os.PathLike[str] | IO[bytes], expected_class: type[E]) -> E: ...
def load(
    path: str | os.PathLike[str] | IO[bytes], expected_class: type[Estimator] = Estimator
) -> Estimator:
    """Read an estimator that ``save`` wrote. Loading runs no code from the file.

    Parameters
    ----------
    path : str, path or binary file object
        A file object is read from its position to the end of the model, and is left open.
    expected_class : estimator class, optional
        Checked against the file, and then the type of the result for a type checker.

    Returns
    -------
    estimator
        Of the saved class. It predicts bit for bit what the saved one did.

    Raises
    ------
    ValueError
        If the file is corrupt, is not a model file, has a newer format or holds another class.
    """
    from treecore._serialization.model_file import read_model, wrap_load_errors

    with wrap_load_errors(path):
        name, parameters, model, extras = read_model(path)
        if (cls := _find_savable_class(name)) is None:
            raise ValueError(f"estimator is {name!r:.100}, which this version of treecore lacks")
        if not issubclass(cls, expected_class):
            raise ValueError(f"it contains a {name}; expected a {expected_class.__name__}")
        estimator = cls(**cls._absent_parameters | parameters)
        _check_model_kind(estimator, model)
        estimator._state = decode_state(model, extras, estimator._results_type)
    return estimator


def _check_model_kind(estimator: Estimator, model: Model) -> None:
    if (
        model.is_classifier != estimator._is_classifier
        or (model.n_outputs > 1 and not estimator._multi_output)
        or (len(model.trees) > 1 and not hasattr(estimator, "n_estimators"))
        or (model.summation is not None) != hasattr(estimator, "predict_raw")
        or (model.has_linear_leaves and not model.summation)
        != hasattr(estimator, "linear_features")
        or (model.link is Link.SAMME) != (estimator._results_type is BoostingResults)
    ):
        raise ValueError(f"its trees are not those of a {type(estimator).__name__}")


def _find_savable_class(name: str) -> type[Estimator] | None:
    """Return the public estimator of this name, if it can be saved."""
    cls = vars(sys.modules["treecore"]).get(name)
    return cls if isinstance(cls, type) and hasattr(cls, "save") else None
