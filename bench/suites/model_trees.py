"""Trees with linear leaves: speed, scaling, and the accuracy of the defaults."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bench.cases import TREECORE, Case, Entry, Target, Tier
from bench.data import FriedmanSource, RealSource, Table, get_text_columns, take_first_tenth
from bench.learners import Learner, Treecore
from bench.measures import Measurement, measure_repeated_fit_time

SIZE_PARAMETERS = {"max_depth": 4, "min_samples_leaf": 50}
UNREGULARIZED_PARAMETERS = {"ridge": 0, "extrapolation": None}

ERROR = {"title": "Model tree defaults, held-out RMSE", "pattern": "^model-error/"}
TARGETS = [
    Target("Model tree fit, depth 4", "^model-fit/", "claritree", at_least=15, mean=True),
    Target("Model tree fit, depth 4", "^model-fit/", "PILOT", at_least=10, mean=True),
    Target("Model tree fit, 1M x 10", "^model-scaling/", "a tenth of the rows", at_most=13),
    # One least-squares fit grows with the square of its terms: (52 / 7)^2.
    Target("Model tree fit, 50 columns", "^model-columns/", "a tenth of the columns", at_most=55),
    Target(reference="every term", mean=True, **ERROR),
    Target(reference="pruned tree", at_most=0.9, mean=True, **ERROR),
    Target(reference="ridge", at_most=0.9, mean=True, **ERROR),
    Target(reference="PILOT", at_most=1, mean=True, **ERROR),
    Target(reference=("pruned tree", "ridge"), at_most=1.05, **ERROR),
]


class ModelTree(Treecore):
    def create_estimator(self, table: Table) -> Any:
        import treecore

        return treecore.ModelTree(n_jobs=self.thread_count, **self.parameters)


class Claritree(Learner):
    """The greedy tree, on every threshold and with a negligible ridge penalty."""

    name, package = "claritree", "clari_tree"

    def prepare_input(self, table: Table, is_fitting: bool) -> Any:
        return np.asfortranarray(table.X, float)

    def fit(self, X: Any, table: Table) -> Any:
        from clari_tree import Greedy

        model = Greedy(
            kappa=1e-12,
            depth=self.parameters["max_depth"],
            n_thresholds=len(X),
            min_leaf_node_size=self.parameters["min_samples_leaf"],
            verbose=False,
        )
        model.fit(X, table.y)
        return model

    def count_leaves(self, model: Any) -> int | None:
        return model.n_leaves()


class Pilot(Learner):
    """Given a frame, it gets text as categories, and missing values as the training medians."""

    name, package = "PILOT", "pilot"

    def get_caveat(self, table: Table) -> str:
        return "one column at a time"

    def fit(self, X: Any, table: Table) -> Any:
        from pilot import PILOT
        from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder

        names = {"max_depth": "max_depth", "min_samples_leaf": "min_sample_leaf"}
        model = PILOT(**{names[name]: value for name, value in self.parameters.items()})
        if not isinstance(X, pd.DataFrame):
            return FunctionTransformer(), model.train(X, table.y)
        codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        encoder = create_frame_encoder(X, codes)
        is_text = np.arange(X.shape[1]) < len(get_text_columns(X))
        return encoder, model.train(encoder.fit_transform(X), table.y, is_text)

    def predict(self, model: Any, X: Any) -> np.ndarray:
        encoder, tree = model
        return tree.predict(encoder.transform(X))

    def count_leaves(self, model: Any) -> int | None:
        return (model[1].tree_summary()["node_type"] == "con").sum()


class Ridge(Learner):
    """Ridge regression on scaled and one-hot columns, its penalty cross-validated."""

    name, package = "ridge", "sklearn"

    def fit(self, X: Any, table: Table) -> Any:
        from sklearn.linear_model import RidgeCV
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import OneHotEncoder, StandardScaler

        encoder = create_frame_encoder(
            X, OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        )
        ridge = RidgeCV(alphas=np.logspace(-3, 4, 15))
        return make_pipeline(encoder, StandardScaler(), ridge).fit(X, table.y)


def create_frame_encoder(X: pd.DataFrame, text_encoder: Any) -> Any:
    """Return an encoder that outputs the text columns, then the imputed numeric columns."""
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer

    text = (text_encoder, get_text_columns(X))
    return make_column_transformer(text, remainder=SimpleImputer(strategy="median"))


def measure_held_out_error(learner: Learner, table: Table) -> Measurement:
    """Fit on three quarters of the shuffled rows, and measure the RMSE on the rest."""
    training_row_count = len(table.y) * 3 // 4
    model, held_out = (
        learner.fit_table(table.head(training_row_count)),
        table.take(slice(training_row_count, None)),
    )
    errors = learner.predict(model, held_out.X) - held_out.y
    return Measurement(float(np.sqrt(np.mean(errors**2))), "RMSE")


def take_first_columns(table: Table) -> Table:
    return replace(table, X=table.X[:, : table.X.shape[1] // 10].copy())


def create_cases(real_sources: dict[str, RealSource]) -> Iterator[Case]:
    learners = [
        ModelTree(**SIZE_PARAMETERS, **UNREGULARIZED_PARAMETERS),
        Claritree(**SIZE_PARAMETERS),
        Pilot(**SIZE_PARAMETERS),
    ]
    fit_entries = [Entry(learner.name, learner) for learner in learners]
    yield Case(
        "model-fit", FriedmanSource(20_000, 10, dtype="float64"), fit_entries, tier=Tier.QUICK
    )
    for name in ("california", "protein"):
        if name in real_sources:
            yield Case("model-fit", real_sources[name], fit_entries)

    deep_tree = ModelTree(max_depth=6)
    scaling = [
        Entry(TREECORE, deep_tree),
        Entry("a tenth of the rows", deep_tree, measure_repeated_fit_time, take_first_tenth),
    ]
    yield Case(
        "model-scaling", FriedmanSource(1_000_000, 10, dtype="float64"), scaling, tolerance=None
    )

    entries = [
        Entry(TREECORE, ModelTree()),
        Entry("a tenth of the columns", ModelTree(), transform=take_first_columns),
    ]
    yield Case(
        "model-columns", FriedmanSource(10_000, 50, dtype="float64"), entries, tolerance=None
    )

    errors = [
        Entry(TREECORE, ModelTree(), measure_held_out_error),
        Entry("every term", ModelTree(term_penalty=0), measure_held_out_error),
        Entry("pruned tree", Treecore(ccp_alpha="cv"), measure_held_out_error),
        Entry("ridge", Ridge(), measure_held_out_error),
        Entry("PILOT", Pilot(), measure_held_out_error),
    ]
    for table in real_sources.values():
        if not table.is_classification:
            yield Case("model-error", replace(table, raw=True), errors)
