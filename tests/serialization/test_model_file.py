"""``load`` on files that are corrupt, foreign or inconsistent."""

import gzip
import io
import pickle
import struct
import zlib
from pathlib import Path
from runpy import run_path

import numpy as np
import pytest

import treecore
from treecore._serialization.container import read_container, write_container

MODELS = Path(__file__).parents[1] / "models"
X, _ = run_path(str(MODELS / "make_models.py"))["make_table"]()
VALID_MODEL_PATH = MODELS / "ClassificationTree.treecore"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.treecore"


def assert_rejected(path, cause):
    with pytest.raises(ValueError, match=rf"Cannot load .*model\.treecore.*{cause}"):
        treecore.load(path)


def make_file_bytes(text):
    """A file with a valid preamble and checksum, built from the manual's description."""
    text += b" " * (-len(text) % 8)
    data = b"TREECORE" + struct.pack("<IIQ", 1, len(text), 24 + len(text) + 4) + text
    return data + struct.pack("<I", zlib.crc32(data))


def test_a_truncated_or_oversized_file(path):
    data = VALID_MODEL_PATH.read_bytes()
    for length in [*range(40), *range(40, len(data), 97), len(data) - 1]:
        path.write_bytes(data[:length])
        assert_rejected(path, "truncated")
    path.write_bytes(data + b"\0")
    assert_rejected(path, "too long")


class ShortStream(io.RawIOBase):
    """A stream that cannot seek, and moves at most 1,000 bytes in one call."""

    def __init__(self):
        self.data = bytearray()

    def writable(self):
        return True

    def write(self, data):
        self.data += data[:1000]
        return len(data[:1000])

    def read(self, size):
        chunk = bytes(self.data[: min(size, 1000)])
        del self.data[: len(chunk)]
        return chunk


def test_file_objects(path):
    model, stream = treecore.load(MODELS / "ModelTree.treecore"), ShortStream()
    model.save(path)
    model.save(stream)
    assert stream.data == path.read_bytes()
    stream.data += VALID_MODEL_PATH.read_bytes() + b"rest"
    np.testing.assert_array_equal(treecore.load(stream).predict(X), model.predict(X))
    assert type(treecore.load(stream)) is treecore.ClassificationTree
    assert stream.data == b"rest"
    with gzip.open(path, "wb") as file:
        model.save(file)
    with gzip.open(path) as file:
        assert treecore.load(file).to_text() == model.to_text()


def test_invalid_file_objects():
    data = VALID_MODEL_PATH.read_bytes()
    for content in (b"", data[:-1], data[:16] + struct.pack("<Q", 2**63) + data[24:]):
        with pytest.raises(ValueError, match="Cannot load the file object: the file is truncated"):
            treecore.load(io.BytesIO(content))
    for call in (treecore.load, treecore.load(VALID_MODEL_PATH).save):
        for file in (io.StringIO(), 1, None):
            with pytest.raises(TypeError, match="a path or a binary file object"):
                call(file)


def test_a_flipped_bit(path):
    data = VALID_MODEL_PATH.read_bytes()
    for bit in [*range(24 * 8), *np.random.default_rng(0).integers(24 * 8, len(data) * 8, 100)]:
        corrupted = bytearray(data)
        corrupted[bit // 8] ^= 1 << bit % 8
        path.write_bytes(corrupted)
        assert_rejected(path, "checksum" if bit >= 24 * 8 else "")


def test_a_foreign_or_newer_file(path):
    path.write_bytes(pickle.dumps(treecore.load(VALID_MODEL_PATH)))
    assert_rejected(path, "not a treecore model file")
    path.write_bytes(b"TREECORE\4" + VALID_MODEL_PATH.read_bytes()[9:])
    assert_rejected(path, "version 4.*upgrade treecore")


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (b"{", "not JSON"),
        (b"[]", "malformed"),
        pytest.param(b"[" * 100_000, "malformed", id="nested"),
        (b'{"arrays":[]}', "missing.*schema"),
        (b'{"arrays":[["<f8",[1000000000000000]]]}', "larger than the file"),
        (b'{"arrays":[["<f8",[-1]]]}', "invalid shape"),
        (b'{"arrays":[["|O",[0]]]}', "unsupported type"),
    ],
)
def test_an_invalid_header(path, header, cause):
    path.write_bytes(make_file_bytes(header))
    assert_rejected(path, cause)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"estimator": "load"}, "'load', which this version of treecore lacks"),
        ({"estimator": "CustomTree"}, "lacks"),
        ({"estimator": "RegressionTree", "parameters": {}}, "not those of a RegressionTree"),
        ({"parameters": {"colour": 1}}, "colour"),
        ({"classes": {"tuple": [{"objects": ["b", "a", "c"]}]}}, "not sorted"),
        ({"classes": {"tuple": [{"objects": ["a"]}]}}, "declared size"),
        ({"extras": {"dict": []}}, "ccp_alpha"),
        ({"extras": {"code": "print()"}}, "invalid entry"),
    ],
)
def test_a_header_inconsistent_with_the_trees(path, changes, cause):
    header, arrays = read_container(VALID_MODEL_PATH)
    write_container(path, header | changes, arrays)
    assert_rejected(path, cause)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("is_split", lambda a: np.append(a[-1:], a[:-1]), "child index out of range"),
        ("node_counts", lambda a: np.array([2**31 - 1], "u4"), "declared size"),
        ("node_counts", lambda a: a * 0, "without nodes"),
        ("feature", lambda a: a + 4, "feature that is out of range"),
        ("feature", lambda a: a.astype("f8"), "expected type"),
        ("threshold", lambda a: a[1:], "declared size"),
        ("threshold", lambda a: np.where(np.isnan(a), 0.5, a), "threshold that its column cannot"),
        ("leaf_rows", lambda a: a * 0, "number of rows"),
        ("leaf_rows", lambda a: np.full(len(a), 2**31 - 1, "u4"), "number of rows"),
        ("level_codes", lambda a: a + 100, "that its column does not have"),
        ("level_codes", lambda a: a * 0, "category that is out of range"),
    ],
)
def test_an_invalid_structure_with_a_valid_checksum(path, name, change, cause):
    header, arrays = read_container(VALID_MODEL_PATH)
    index = dict(header["trees"]["dict"])[name]["array"]
    arrays[index] = change(arrays[index])
    write_container(path, header, arrays)
    assert_rejected(path, cause)
