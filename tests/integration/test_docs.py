"""The manual's code and the examples run, its links are valid, and its reference is complete."""

import dataclasses
import inspect
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import treecore
import treecore.dask

ROOT = Path(__file__).parents[2]
CODE_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
PAGES_WITH_CODE = [page for page in PAGES if CODE_BLOCK.search(page.read_text("utf-8"))]


@pytest.fixture(autouse=True)
def use_temporary_directory_and_headless_backend(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", PAGES_WITH_CODE, ids=lambda page: page.name)
def test_code_on_page_runs(page):
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in CODE_BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # so tracebacks give the page's lines
        exec(compile(padding + block[1], page, "exec"), namespace)


def read_prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def is_valid_link(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", read_prose(target), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_on_page_resolve_to_files_and_headings(page):
    prose = re.sub(r"`[^`]*`", "", read_prose(page))
    links = re.findall(r'(?:\]\(|src=")(?!\w+:)([^)"\s]+)', prose)
    assert [link for link in links if not is_valid_link(link, page)] == []


def read_reference_section(*titles):
    """Return the lines under the given second-level headings of the API reference."""
    sections = re.split(r"^## ", read_prose(ROOT / "docs/api.md"), flags=re.MULTILINE)
    return [
        line for text in sections if text.partition("\n")[0] in titles for line in text.splitlines()
    ]


def find_definitions(name, lines):
    """Return the lines that define `name`: in a table's first column, or by its signature."""
    first_column = rf"^\|[^|]*`(\w+\.)*{name}[`(]"
    return [line for line in lines if re.search(rf"{first_column}|`(\w+\.)*{name}\(", line)]


def find_undocumented_parameters(name, function, lines):
    code = " ".join(re.findall(r"`([^`]*)`", " ".join(find_definitions(name, lines))))
    expected = {name, *inspect.signature(function).parameters} - {"self"}
    return {f"{name}: {word}" for word in expected - set(re.findall(r"\w+", code))}


def find_undocumented_members(cls):
    undocumented, names = set(), {name for name in dir(cls) if not name.startswith("_")}
    names -= {*dir(tuple), *dir(AttributeError)}
    if hasattr(cls, "fit"):
        lines, parameter_lines = (
            read_reference_section("Methods", "Fitted attributes"),
            read_reference_section("Parameters"),
        )
        parameters = inspect.signature(cls).parameters
        undocumented = {name for name in parameters if not find_definitions(name, parameter_lines)}
    else:
        lines = read_reference_section(cls.__name__)
        if dataclasses.is_dataclass(cls):
            names |= {field.name for field in dataclasses.fields(cls) if field.name[0] != "_"}
    blocks = read_prose(ROOT / "docs/api.md").split("\n\n")
    if cls is treecore.Tree:  # its unstable members are only listed
        listing = " ".join(block for block in blocks if "may change" in block)
        names -= set(re.findall(r"`(\w+)[`(]", listing))
    if not lines:  # a result type, described in a paragraph or table that names it
        text = " ".join(block for block in blocks if f"`{cls.__name__}`" in block)
        return {name for name in {cls.__name__, *names} if f"`{name}`" not in text}
    for name in names:
        if inspect.isfunction(member := getattr(cls, name, None)):
            undocumented |= find_undocumented_parameters(name, member, lines)
        elif not find_definitions(name, lines):
            undocumented.add(name)
    return undocumented


@pytest.mark.parametrize(
    ("module", "name"),
    [(module, name) for module in (treecore, treecore.dask) for name in module.__all__],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_reference_has_every_public_name_and_parameter(module, name):
    public = getattr(module, name)
    if inspect.isfunction(public):
        lines = read_reference_section("Functions")
        assert find_undocumented_parameters(name, public, lines) == set()
    else:
        assert not hasattr(public, "fit") or find_definitions(
            name, read_reference_section("Estimators")
        )
        assert find_undocumented_members(public) == set()


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example_runs_and_prints(script, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out.strip()
