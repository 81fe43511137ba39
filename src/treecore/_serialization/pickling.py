"""The state of pickles: the model file's versioned header and arrays, as built-in values.

Users' own objects, such as leaf models and labels of their own types, are left to pickle. All else
is plain enough for skops, which then needs to trust only the estimator's class.
"""

import json
from dataclasses import fields
from typing import Any

import numpy as np

from treecore._custom.leaf_models import CustomNodeTree, MeanLeaf
from treecore._data import Schema
from treecore._model.model import Model, encode_aggregation, restore_model
from treecore._model.results import StoredResults
from treecore._tree.tree import LinearLeaves, Tree

from .container import VERSION
from .json_values import Unsaved, decode_json, encode_json
from .trees import pack_trees, unpack_trees

MAPPING_PARAMETERS = ("class_weight", "cost_matrix")

# The format version, the JSON header, and each array's dtype, shape and bytes.
type Payload = tuple[int, str, list[tuple[str, tuple[int, ...], bytes]]]


def _encode_payload(entries: dict[str, Any]) -> Payload:
    arrays: list[np.ndarray] = []
    header = json.dumps(encode_json(entries, arrays), separators=(",", ":"))
    return VERSION, header, [(array.dtype.str, array.shape, array.tobytes()) for array in arrays]


def _decode_payload(payload: Payload) -> dict[str, Any]:
    if (version := payload[0]) > VERSION:
        raise ValueError(
            f"The pickle has format version {version}, but this treecore reads up to version "
            f"{VERSION}. Upgrade treecore."
        )
    arrays = [
        np.frombuffer(data, dtype).reshape(shape).astype(np.dtype(dtype).newbyteorder("="))
        for dtype, shape, data in payload[2]
    ]
    return decode_json(json.loads(payload[1]), arrays)


def _get_fields(tree: Tree) -> dict[str, Any]:
    entries = {field.name: getattr(tree, field.name) for field in fields(Tree)}
    if tree.linear is not None:
        entries["linear"] = {f.name: getattr(tree.linear, f.name) for f in fields(LinearLeaves)}
    return entries


def encode_tree(tree: Tree) -> Payload:
    """Encode a tree outside a model by its attribute names. ``costs`` may follow ``ccp_risk``."""
    return _encode_payload(_get_fields(tree) | {"costs": vars(tree).get("costs")})


def decode_tree(payload: Payload) -> Tree:
    entries = _decode_payload(payload)
    costs, linear = entries.pop("costs"), entries.pop("linear")
    tree = Tree(**entries, linear=linear and LinearLeaves(**linear))
    if costs is not None:
        costs.setflags(write=False)
        vars(tree)["costs"] = costs
    return tree


def _is_encoded_exactly(classes: tuple[np.ndarray, ...] | None) -> bool:
    """Whether a payload keeps the labels' types. It reduces an enum to its value, for example."""
    objects = [labels.tolist() for labels in classes or () if labels.dtype == object]
    try:
        decoded = _decode_payload(_encode_payload({"objects": objects, "classes": classes}))
    except TypeError, ValueError:
        return False
    return all(
        type(label) is type(original) and repr(label) == repr(original)
        for pair in zip(decoded["objects"], objects, strict=True)
        for label, original in zip(*pair, strict=True)
    )


def encode_model(model: Model, extras: StoredResults) -> dict[str, Any]:
    """Return the pickled form of a fitted estimator's model and results."""
    entries = {
        "schema": json.dumps(model.schema.encode_json()),
        **encode_aggregation(model),
        "extras": extras,
    }
    state: dict[str, Any] = {}
    (entries if _is_encoded_exactly(model.classes) else state)["classes"] = model.classes
    if isinstance(tree := model.trees[0], CustomNodeTree):
        # A user's leaf model may give values, such as NaN, that `unpack_trees` rejects.
        state |= {"tree": encode_tree(tree), "labels": tree.labels}
        if all(type(leaf) is MeanLeaf for leaf in tree.models):
            entries["leaf_means"] = np.array([leaf.mean for leaf in tree.models])
        else:
            state["leaf_models"] = tree.models
    else:
        entries["trees"] = pack_trees(model.trees)
    return state | {"payload": _encode_payload(entries)}


def decode_model(state: dict[str, Any]) -> tuple[Model, StoredResults]:
    """Invert `encode_model`."""
    entries = _decode_payload(state["payload"])
    classes = (entries | state)["classes"]
    schema = Schema.decode_json(json.loads(entries["schema"]))
    if "trees" in entries:
        trees = unpack_trees(entries["trees"], schema, None if "sum" in entries else classes)
    else:
        models = state.get("leaf_models") or tuple(map(_create_mean_leaf, entries["leaf_means"]))
        arrays = _get_fields(decode_tree(state["tree"]))
        trees = (CustomNodeTree(**arrays, models=models, labels=state["labels"]),)
    model = restore_model(schema, trees, classes, entries["vote_weights"], entries.get("sum"))
    return model, entries["extras"]


def _create_mean_leaf(mean: float) -> MeanLeaf:
    leaf = MeanLeaf()
    leaf.mean = mean
    return leaf


def encode_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """Move `Unsaved` parameters to the entry ``"_unsaved"``, and dicts to ``"_items"``.

    skops stores keys as JSON text, which rejects tuples and reads False back as True.
    """
    moved: dict[str, dict[str, Any]] = {
        "_unsaved": {k: v.description for k, v in attributes.items() if isinstance(v, Unsaved)},
        "_items": {
            name: list(value.items())
            for name, value in attributes.items()
            if name in MAPPING_PARAMETERS and type(value) is dict
        },
    }
    for key, entries in moved.items():
        if entries:
            attributes = attributes | dict.fromkeys(entries) | {key: entries}
    return attributes


def decode_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """Invert `encode_attributes`, in place."""
    for key, restore in (("_unsaved", Unsaved), ("_items", dict)):
        attributes |= {name: restore(value) for name, value in attributes.pop(key, {}).items()}
    return attributes
