"""Imports point to lower layers, and the split search's includes call only earlier includes."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "src/treecore"
# From the lowest. Packages of one layer do not import each other.
LAYERS = [
    ["_common"],
    ["_data"],
    ["_tree"],
    ["_criteria", "_model"],
    ["_search"],
    ["_split"],
    ["_growth"],
    ["_pruning"],
    ["_linear", "_custom", "_optimal"],
    ["_ensemble", "_boosting"],
    ["_shap", "_serialization", "_export"],
    ["_estimators"],
    ["_sharded"],
    ["__init__"],
    ["dask"],
]
LAYER_INDICES = {name: index for index, names in enumerate(LAYERS) for name in names}
SOURCE_SUFFIXES = {".py", ".pyi", ".pyx", ".pxd", ".pxi"}
CYTHON_IMPORT = re.compile(r"^ *((?:from [\w.]+ )?c?import (?:\([^)]*\)|.*))", re.MULTILINE)
INCLUDE = re.compile(r'^include "(.+)"', re.MULTILINE)
FUNCTION_DEFINITION = re.compile(r"^c?p?def [^=(\n]*?(\w+)\(", re.MULTILINE)
FUNCTION_CALL = re.compile(r"(?<![\w.])(\w+)\(")


def strip_comments(source):
    return re.sub(r'""".*?"""|#[^\n]*', "", source, flags=re.DOTALL)


def get_component(name):
    """Return the entry of LAYERS for a top-level module; `_split_avx2` is a build of `_split`."""
    return re.sub(r"_avx\d+$", "", name)


def list_imported_components(path, root):
    """Yield what a file imports or cimports, also in functions and under TYPE_CHECKING."""
    source = path.read_text("utf-8")
    if path.suffix not in (".py", ".pyi"):
        statements = CYTHON_IMPORT.findall(strip_comments(source))
        source = "\n".join(statements).replace("cimport ", "import ")
    package = ".".join(["treecore", *path.relative_to(root).parts[:-1]])
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            modules = [f"{parent}.{alias.name}" for alias in node.names]
        else:
            continue
        for module in modules:
            top_level, name, *_ = *module.split("."), "__init__"
            if top_level == "treecore":
                yield get_component(name) if get_component(name) in LAYER_INDICES else "__init__"


def find_import_violations(root):
    violations = set()
    for path in (path for path in root.rglob("*") if path.suffix in SOURCE_SUFFIXES):
        relative_path = path.relative_to(root)
        importer = get_component(relative_path.parts[0].partition(".")[0])
        assert importer in LAYER_INDICES, f"{relative_path} is in no layer; add it to LAYERS"
        violations |= {
            f"{relative_path.as_posix()} imports {imported}"
            for imported in list_imported_components(path, root)
            if imported != importer and LAYER_INDICES[imported] >= LAYER_INDICES[importer]
        }
    return sorted(violations)


def list_includes(path):
    """Yield the files that `path` includes, recursively and in order, and then `path`."""
    for name in INCLUDE.findall(path.read_text("utf-8")):
        yield from list_includes(path.parent / name)
    yield path


def find_forward_calls(entry_path):
    violations, later_functions = [], {}
    for path in reversed(list(list_includes(entry_path))):
        source = strip_comments(path.read_text("utf-8"))
        violations += [
            f"{path.name} calls {name} of {later_functions[name]}"
            for name in sorted(set(FUNCTION_CALL.findall(source)) & set(later_functions))
        ]
        later_functions |= dict.fromkeys(FUNCTION_DEFINITION.findall(source), path.name)
    return violations


def test_imports_point_to_lower_layers():
    assert find_import_violations(PACKAGE) == []


def test_includes_call_only_earlier_includes():
    assert find_forward_calls(PACKAGE / "_split.pyx") == []


def test_every_search_file_is_included_once():
    includes = list(list_includes(PACKAGE / "_split.pyx"))[:-1]
    assert sorted(includes) == sorted(PACKAGE.glob("_search/**/*.pxi"))


@pytest.mark.parametrize(
    ("name", "source", "imported"),
    [
        ("a.py", "if TYPE_CHECKING:\n    from treecore._model.model import Model", "_model"),
        ("a.py", "def load():\n    import treecore._growth.builder", "_growth"),
        ("a.py", "from .._tree import tree", "_tree"),
        ("a.py", "from treecore import _export", "_export"),
        ("a.pyi", "from treecore import Stump", "__init__"),
        ("a.pyx", "from treecore._search.types cimport (\n    Node,\n)\ncdef int x", "_search"),
        ("a.pxd", "cimport treecore._split_avx2", "_split"),
    ],
)
def test_each_form_of_upward_import_is_detected(tmp_path, name, source, imported):
    (tmp_path / "_data").mkdir()
    (tmp_path / "_data" / name).write_text(f"import treecore._common\nfrom . import b\n{source}\n")
    assert find_import_violations(tmp_path) == [f"_data/{name} imports {imported}"]


def test_a_call_to_a_later_include_is_detected(tmp_path):
    (tmp_path / "main.pyx").write_text('include "a.pxi"\ninclude "b.pxi"\n')
    (tmp_path / "a.pxi").write_text("cdef int first():\n    return second()[0]\n")
    (tmp_path / "b.pxi").write_text("cdef inline int* second(\n) nogil:\n    first()\n")
    assert find_forward_calls(tmp_path / "main.pyx") == ["a.pxi calls second of b.pxi"]
