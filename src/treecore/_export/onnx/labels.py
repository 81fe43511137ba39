"""The ONNX nodes that match strings to categories, by the rule of `match_category`."""

import math
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from treecore._data import Column
from treecore._data.matching import fold_case, get_category_index
from treecore._data.text import SPACES
from treecore._export.spellings import get_spellings, split_clusters

from .graph import ML, Graph

_UNMATCHED = -1
_BYTES_REPR = r"""(?s)b['"].*['"]"""  # ONNX Runtime applies str to bytes in an object array
# By Column.source_type: the text that predict may parse, the form of a label, and that form's name.
_CANONICAL_FORMS = {
    "number": (r"(?is).*(?:\p{Nd}|true|false).*", "0|-?[1-9][0-9]*", "an integer in plain digits"),
    "naive": (r"(?s).*\d{4}.*", r"\d{4}-\d\d-\d\d", "a date in the form YYYY-MM-DD"),
}


def encode_labels(graph: Graph, tensor: str, column: Column) -> str:
    """Return the codes of the strings `tensor`, with NaN for a blank or an unseen category."""
    category_count = len(column.categories)
    indices = {"": category_count} | {
        category: code for code, category in enumerate(column.categories)
    }
    exact = graph.add(
        "LabelEncoder",
        tensor,
        domain=ML,
        keys_strings=list(indices),
        values_int64s=np.array(list(indices.values()), np.int64),
        default_int64=_UNMATCHED,
    )

    def match_remaining() -> str:
        is_unmatched = graph.add("Equal", exact, _UNMATCHED)
        strings = graph.add("Compress", tensor, is_unmatched)
        rows = graph.add("Transpose", graph.add("NonZero", is_unmatched))
        return graph.add("ScatterND", exact, rows, _match_inexact(graph, strings, column))

    has_unmatched = graph.add("Equal", graph.add("ReduceMin", exact, keepdims=0), _UNMATCHED)
    index = graph.add_conditional(has_unmatched, match_remaining, exact, np.int64)
    # The index -1 selects the last entry too.
    return graph.add("Gather", np.append(np.arange(category_count), np.nan), index)


def _match_inexact(graph: Graph, strings: str, column: Column) -> str:
    """Return the code, or -1, of `strings` that are not categories; fail on undecidable ones."""
    is_invalid = graph.add("RegexFullMatch", strings, pattern=_BYTES_REPR)
    problem = "is bytes, not str"
    if column.source_type in _CANONICAL_FORMS:
        candidate, canonical, description = _CANONICAL_FORMS[column.source_type]
        is_misspelled = graph.add(
            "And",
            graph.add("RegexFullMatch", strings, pattern=candidate),
            graph.add("Not", graph.add("RegexFullMatch", strings, pattern=canonical)),
        )
        is_invalid, problem = graph.add("Or", is_invalid, is_misspelled), f"is not {description}"
    if column.kind == "text":
        index = get_category_index(column)
        codes = _match_patterns(graph, strings, index.codes_by_folded, ignore_case=True)
        case_sensitive = {
            label: code
            for label, code in index.codes_by_normalized.items()
            if fold_case(label) not in index.codes_by_folded
        }
        if case_sensitive:
            other_codes = _match_patterns(graph, strings, case_sensitive, ignore_case=False)
            codes = graph.add("Max", codes, other_codes)
    else:
        codes = graph.add("Expand", _UNMATCHED, graph.add("Shape", strings))
    return graph.add_check(codes, is_invalid, f"column {column.name!r} has a value that {problem}")


def _match_patterns(
    graph: Graph, strings: str, codes: Mapping[str, float], ignore_case: bool
) -> str:
    """Return the code of the label that each of `strings` spells, or -1.

    ONNX can neither trim nor fold text, and a regular expression gives only a boolean. So the
    labels form a square grid, and one expression per row and per column locates the match.
    """
    patterns = [
        "".join([_write_pattern(cluster, ignore_case) for cluster in split_clusters(label)])
        for label in codes
    ]
    width = math.isqrt(len(patterns)) + 1
    starts, offsets = range(0, len(patterns), width), range(1, min(width, len(patterns)))
    grid_rows = {start + 1: patterns[start : start + width] for start in starts}
    grid_columns = {offset: patterns[offset::width] for offset in offsets}

    def find_group(groups: dict[int, list[str]]) -> str:
        result = graph.add("Expand", 0, graph.add("Shape", strings))
        for key, group in groups.items():
            pattern = f"[{SPACES}]*(?:{'|'.join(group)})[{SPACES}]*"
            is_match = graph.add("RegexFullMatch", strings, pattern=pattern)
            result = graph.add("Where", is_match, key, result)
        return result

    label_index = graph.add("Add", find_group(grid_rows), find_group(grid_columns))
    return graph.add("Gather", np.array([_UNMATCHED, *codes.values()], np.int64), label_index)


@lru_cache(maxsize=4096)
def _write_pattern(cluster: str, ignore_case: bool) -> str:
    """Return the RE2 expression for every spelling of `cluster`."""
    options = [
        "".join(c if c.isalnum() or not c.isascii() else f"\\x{ord(c):02x}" for c in spelling)
        for spelling, composed in get_spellings(cluster, ignore_case=ignore_case).items()
        if (fold_case(composed) if ignore_case else composed) == cluster
    ]
    if len(options) == 1:
        return options[0]
    return f"[{''.join(options)}]" if max(map(len, options)) == 1 else f"(?:{'|'.join(options)})"
