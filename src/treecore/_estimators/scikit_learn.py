"""All contact with scikit-learn: its protocol, followed without importing it at start-up.

Its public names are imported only inside the hooks that it calls, or once the user has loaded it.
"""

import inspect
import os
import sys
import warnings
from annotationlib import Format
from functools import cache
from typing import Any

_PACKAGE_DIRECTORIES = (os.path.dirname(os.path.dirname(__file__)) + os.sep,)


class NotFittedError(ValueError, AttributeError):
    """An estimator was used before ``fit``."""

    def __reduce__(self) -> tuple[Any, ...]:
        # The joint class has no importable name, and joblib's workers send their errors back.
        return create_not_fitted_error, self.args


@cache
def _create_joint_class(error_class: type) -> type[NotFittedError]:
    return type("NotFittedError", (NotFittedError, error_class), {"__module__": __name__})


def create_not_fitted_error(message: str) -> NotFittedError:
    """Return a NotFittedError that is also scikit-learn's, if that is loaded."""
    exceptions = sys.modules.get("sklearn.exceptions")
    return (_create_joint_class(exceptions.NotFittedError) if exceptions else NotFittedError)(
        message
    )


def warn_of_column_target() -> None:
    """Warn that an estimator with one output took a column as its target."""
    exceptions = sys.modules.get("sklearn.exceptions")
    warnings.warn(
        "A column-vector y was passed when a 1d array was expected. Pass y.ravel() instead.",
        exceptions.DataConversionWarning if exceptions else UserWarning,
        skip_file_prefixes=_PACKAGE_DIRECTORIES,
    )


def warn_of_undefined_metric(message: str) -> None:
    """Issue scikit-learn's UndefinedMetricWarning if it is loaded, and otherwise a UserWarning."""
    exceptions = sys.modules.get("sklearn.exceptions")
    category = exceptions.UndefinedMetricWarning if exceptions else UserWarning
    warnings.warn(message, category, skip_file_prefixes=_PACKAGE_DIRECTORIES)


def create_tags(self: Any) -> Any:
    from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

    tags = Tags(
        estimator_type="classifier" if self._is_classifier else "regressor",
        target_tags=TargetTags(required=True, multi_output=self._multi_output),
        input_tags=InputTags(allow_nan=True, sparse=True),
    )
    if self._is_classifier:
        tags.classifier_tags = ClassifierTags(
            poor_score=self._poor_score, multi_label=self._multi_output
        )
    else:
        loss = getattr(self, "criterion", getattr(self, "objective", None))
        tags.target_tags.positive_only = loss in ("poisson", "gamma", "tweedie")
        tags.regressor_tags = RegressorTags(poor_score=self._poor_score)
    return tags


def clone_estimator(self: Any) -> Any:
    from sklearn.base import clone

    duplicate = type(self)(**clone(self.get_params(deep=False), safe=False))
    if hasattr(self, "_requests"):
        duplicate._requests = self._requests
    return duplicate


def get_metadata_routing(self: Any) -> Any:
    """Return which metadata ``fit`` and ``score`` request from scikit-learn's routers."""
    from sklearn import get_config
    from sklearn.utils.metadata_routing import MetadataRequest

    # From 1.10, scikit-learn's own trees ask for sample weights unless told otherwise.
    automatic = {"sample_weight": get_config().get("enable_metadata_auto_requests") or None}
    requests = getattr(self, "_requests", {})
    routing = MetadataRequest(owner=self)
    for method in "fit", "score":
        for name in _list_metadata(self, method):
            alias = requests.get((method, name), automatic.get(name))
            getattr(routing, method).add_request(param=name, alias=alias)
    return routing


def set_fit_request(self: Any, **requests: bool | str | None) -> Any:
    """Set whether routers pass ``sample_weight`` or ``groups`` to ``fit``.

    Each is True, False, None (passing it is an error) or the name that the router gets it by.
    """
    return _set_request(self, "fit", requests)


def set_score_request(self: Any, **requests: bool | str | None) -> Any:
    """Set whether routers pass ``sample_weight`` to ``score``, as in `set_fit_request`."""
    return _set_request(self, "score", requests)


def _list_metadata(self: Any, method: str) -> list[str]:
    arguments = inspect.signature(
        getattr(self, method), annotation_format=Format.FORWARDREF
    ).parameters
    return [name for name in arguments if name not in ("X", "y")]


def _set_request(self: Any, method: str, changes: dict[str, bool | str | None]) -> Any:
    from sklearn import get_config
    from sklearn.utils.metadata_routing import UNCHANGED

    if not get_config()["enable_metadata_routing"]:
        raise RuntimeError(
            f"set_{method}_request has no effect until you call "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    known = _list_metadata(self, method)
    requests = dict(getattr(self, "_requests", {}))  # a copy, since clones share it
    for name, alias in changes.items():
        if name not in known:
            raise TypeError(f"set_{method}_request takes {' and '.join(known)}, not {name}.")
        if alias is not UNCHANGED:
            # scikit-learn rejects an invalid alias here, before anything is stored.
            getattr(self.get_metadata_routing(), method).add_request(param=name, alias=alias)
            requests[method, name] = alias
    self._requests = requests
    return self
