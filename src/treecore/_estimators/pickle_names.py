"""Make pickles refer to public names only, so that no move of a private module affects them."""

import copyreg
from collections.abc import Iterable
from typing import Any

from treecore._tree.tree import Tree


def _reduce_tree(tree: Tree) -> tuple[Any, ...]:
    from treecore._serialization.pickling import encode_tree

    return copyreg.__newobj__, (Tree,), encode_tree(tree)  # type: ignore[attr-defined]


def _restore_tree(tree: Tree, state: Any) -> None:
    from treecore._serialization.pickling import decode_tree

    # A dict comes from the reduction of a subclass, which has already run the constructor.
    vars(tree).update(state if isinstance(state, dict) else vars(decode_tree(state)))


def register_public_names(public_objects: Iterable[Any]) -> None:
    """Name each class as ``treecore.<name>``, and pickle a `Tree` as versioned bytes."""
    for public_object in public_objects:
        if isinstance(public_object, type):
            public_object.__module__ = "treecore"
    copyreg.pickle(Tree, _reduce_tree)
    # The format is defined in a layer that `Tree` cannot import.
    Tree.__setstate__ = _restore_tree  # type: ignore[method-assign, assignment]
