"""The record from which a forest recomputes the rows that each tree was grown on."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats
from treecore._common.validation import is_integer
from treecore._data.dataset import Dataset
from treecore._data.sparse import EncodedMatrix
from treecore._model.results import StoredResults, check_array
from treecore._tree.tree import LEAF, Tree

from .bootstrap import MAX_DRAWS, Bootstrap


@dataclass(frozen=True)
class Sampling:
    """The fields of the result ``"sampling"``. Those with a default are absent in release 0.1.0.

    Attributes
    ----------
    n_rows : int
    n_draws : int or None
        None without a bootstrap.
    weights : ndarray or None
        The sample weights, only in a forest stored by release 0.1.0.
    checksum : int
        The CRC-32 of the targets, followed by the weights unless those are in `weights`.
    needs_weights : bool
        Whether the samples depend on weights that are not in `weights`.
    n_kept_rows : int or None
        The number of rows of positive weight.
    leaf_checksum : int or None
        The CRC-32 of each row's leaf in the first tree. Unlike a checksum of X, it is independent
        of dtypes and of category codes.
    n_plain_trees : int
        The number of leading trees whose bootstrap withheld no rows.
    """

    n_rows: int
    n_draws: int | None
    weights: Floats | None
    checksum: int
    needs_weights: bool = False
    n_kept_rows: int | None = None
    leaf_checksum: int | None = None
    n_plain_trees: int = 0

    @classmethod
    def decode(cls, stored: StoredResults) -> Self | None:
        """Return a stored forest's record, or None if a warm start changed its rows."""
        fields = stored["sampling"]
        if fields is None:
            return None
        defaults = {
            "needs_weights": "class_weights" in stored,
            "n_plain_trees": len(stored["seeds"]),
        }
        sampling = cls(**defaults | fields)
        sampling._validate_fields()
        return sampling

    @classmethod
    def from_dataset(cls, dataset: Dataset, n_draws: int | None, first_tree: Tree) -> Self:
        """Return the record of a forest that is grown on `dataset` alone."""
        weights, checksum = dataset.weights, zlib.crc32(dataset.y.data)
        needs_weights = False
        if weights is not None:
            checksum = zlib.crc32(weights.data, checksum)
            needs_weights = bool(weights.min() < weights.max() if n_draws else not weights.all())
        return cls(
            n_rows=dataset.row_count,
            n_draws=n_draws,
            weights=None,
            checksum=checksum,
            needs_weights=needs_weights,
            n_kept_rows=dataset.n_kept_rows,
            leaf_checksum=zlib.crc32(first_tree.apply(dataset.X).astype("<i4").data),
        )

    def extend(self, current: Self) -> Self | None:
        """Return the record after a warm start, or None if `current` describes other rows."""
        checksum = self.checksum
        if self.weights is not None:
            checksum = zlib.crc32(self.weights.data, checksum)
        is_same = (
            (self.n_rows, self.n_draws) == (current.n_rows, current.n_draws)
            and checksum == current.checksum
            and self.leaf_checksum in (None, current.leaf_checksum)
        )
        return replace(current, n_plain_trees=self.n_plain_trees) if is_same else None

    def create_sampler(
        self, seeds: NDArray[np.uint64], weights: Floats | None
    ) -> Callable[[int], Floats]:
        """Return a function from a tree's index to the number of times that it drew each row."""
        if self.n_draws is None:
            return lambda _: np.ones(self.n_rows) if weights is None else np.sign(weights)
        bootstrap = Bootstrap(self.n_rows, self.n_draws, weights)
        sample_seeds = seeds[:, 0].tolist()
        return lambda index: bootstrap.draw_counts(
            sample_seeds[index], index if index >= self.n_plain_trees else None
        )

    def _validate_fields(self) -> None:
        counts = [self.n_rows, *(n for n in (self.n_draws, self.n_kept_rows) if n is not None)]
        checksums = [self.checksum, 0 if self.leaf_checksum is None else self.leaf_checksum]
        if not (
            all(map(is_integer, [*counts, *checksums, self.n_plain_trees]))
            and all(0 < count <= MAX_DRAWS for count in counts)
            and isinstance(self.needs_weights, bool)
        ):
            raise ValueError(f"sampling has an invalid count, checksum or flag: {self!r:.300}")
        if self.weights is not None:
            check_array("sampling.weights", self.weights, np.float64, (self.n_rows,))
            if not (self.weights.min() >= 0 and 0 < self.weights.max() < np.inf):
                raise ValueError("sampling.weights is negative, not finite or all zero")


def reproduces_leaf_sizes(tree: Tree, X: EncodedMatrix, counts: Floats) -> bool:
    """Return whether the drawn rows of `X` fill each leaf as the tree's training rows did."""
    sizes = np.bincount(tree.apply(X).compress(counts > 0), minlength=tree.node_count)
    is_leaf = tree.children_left == LEAF
    return np.array_equal(sizes[is_leaf], tree.n_node_samples[is_leaf].astype(np.intp))
