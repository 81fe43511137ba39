"""The bytes of a model file: a preamble, a JSON header, raw arrays and a checksum."""

import io
import json
import math
import os
import re
import stat
import struct
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import IO, Any

import numpy as np

MAGIC = b"TREECORE"
VERSION = 3
PREAMBLE = struct.Struct("<8sIIQ")  # magic, version, header length, file length
CHECKSUM = struct.Struct("<I")
ALIGNMENT = 8
# Only types whose bytes are plain data, and mean the same on every machine.
DTYPES = re.compile(r"\|(b1|[iu]1|S[1-9]\d*)|<([iuf][248]|U[1-9]\d*|[Mm]8\[\w+\])")
STREAM_CHUNK_BYTES = 2**20

type File = str | os.PathLike[str] | IO[bytes]


def write_container(file: File, header: dict[str, Any], arrays: list[np.ndarray]) -> None:
    """Write ``header`` and little-endian ``arrays`` whose types match `DTYPES`."""
    table = [[array.dtype.str, array.shape] for array in arrays]
    text = json.dumps({**header, "arrays": table}, separators=(",", ":"), allow_nan=False).encode()
    text += b" " * (-len(text) % ALIGNMENT)
    chunks: list[Any] = [text]
    for array in arrays:
        chunks += [array.ravel().view(np.uint8), bytes(-array.nbytes % ALIGNMENT)]
    size = PREAMBLE.size + sum(map(len, chunks)) + CHECKSUM.size
    chunks.insert(0, PREAMBLE.pack(MAGIC, VERSION, len(text), size))
    checksum = 0
    for chunk in chunks:
        checksum = zlib.crc32(chunk, checksum)
    chunks.append(CHECKSUM.pack(checksum))
    if isinstance(file, str | bytes | os.PathLike):
        return _replace_file(file, chunks)
    _check_stream(file, "write")
    if isinstance(file, io.RawIOBase):  # its write may accept only a part
        buffered = io.BufferedWriter(file)
        try:
            buffered.writelines(chunks)
        finally:
            buffered.detach()
    else:
        file.write(b"".join(chunks))


def _check_stream(file: Any, method: str) -> None:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(
            f"Expected a path or a binary file object with a {method} method, not "
            f"{type(file).__name__}. Open a file with mode '{method[0]}b'."
        )


def describe_source(file: File) -> str:
    """Name `file` for a message. Raise TypeError if it cannot be read."""
    if isinstance(file, str | bytes | os.PathLike):
        return repr(os.fspath(file))
    _check_stream(file, "read")
    return repr(name) if isinstance(name := getattr(file, "name", None), str) else "the file object"


def _replace_file(path: str | os.PathLike[str], chunks: Iterable[Any]) -> None:
    """Write beside ``path`` and rename, so that it is always the old file or the new one."""
    target = os.path.realpath(os.fsdecode(path))  # a link keeps pointing at the model
    existed = os.path.exists(target)
    if existed and not os.path.isfile(target):
        raise ValueError(f"Cannot save to {os.fspath(path)!r}: it exists and is not a file.")
    temporary_path = os.path.join(os.path.dirname(target), f".treecore-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary_path, "xb") as file:
            if existed:
                os.chmod(temporary_path, stat.S_IMODE(os.stat(target).st_mode))
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary_path, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        with suppress(OSError):
            os.remove(temporary_path)


def _read_stream(file: IO[bytes], size: int) -> bytearray:
    """Read up to `size` bytes. Memory grows only as they arrive."""
    data = bytearray()
    while len(data) < size and (chunk := file.read(min(size - len(data), STREAM_CHUNK_BYTES))):
        data += chunk
    return data


def _read_parts(file: File) -> tuple[bytes, np.ndarray]:
    """Return the preamble and the rest. A stream is left at the end of the model."""
    if not isinstance(file, str | bytes | os.PathLike):
        preamble = bytes(_read_stream(file, PREAMBLE.size))
        size = _validate_preamble(preamble)
        rest = np.frombuffer(_read_stream(file, size - PREAMBLE.size), np.uint8)
    else:
        with open(file, "rb") as opened:
            size = _validate_preamble(preamble := opened.read(PREAMBLE.size))
            _check_size(size, os.fstat(opened.fileno()).st_size)
            rest = np.empty(size - PREAMBLE.size, np.uint8)
            rest = rest[: opened.readinto(rest.data)]
    _check_size(size, PREAMBLE.size + len(rest))
    return preamble, rest


def read_container(file: File) -> tuple[dict[str, Any], list[np.ndarray]]:
    """Return the header and the arrays. No declared size is trusted beyond the file's own."""
    preamble, rest = _read_parts(file)
    header_size = PREAMBLE.unpack(preamble)[2]
    body, (checksum,) = rest[: -CHECKSUM.size], CHECKSUM.unpack(rest[-CHECKSUM.size :].data)
    if zlib.crc32(body.data, zlib.crc32(preamble)) != checksum:
        raise ValueError("the file is corrupt, as its checksum does not match; copy it again")
    try:
        header = json.loads(body[:header_size].tobytes())
    except ValueError as error:
        raise ValueError(f"its header is not JSON ({error})") from error
    return header, _split_arrays(body[header_size:], header["arrays"])


def _validate_preamble(preamble: bytes) -> int:
    """Return the declared size of the file."""
    if not MAGIC.startswith(preamble[: len(MAGIC)]):
        raise ValueError("it is not a treecore model file, as written by save")
    if len(preamble) < PREAMBLE.size:
        raise ValueError(f"the file is truncated, at {len(preamble)} bytes")
    _, version, header_size, size = PREAMBLE.unpack(preamble)
    if version > VERSION:
        raise ValueError(
            f"it has format version {version}, newer than the version {VERSION} that this "
            "treecore reads; upgrade treecore"
        )
    if version < 1 or header_size % ALIGNMENT or PREAMBLE.size + header_size + CHECKSUM.size > size:
        raise ValueError("the file is corrupt in its first bytes; copy it again")
    return size


def _check_size(size: int, actual_size: int) -> None:
    if size != actual_size:
        problem = "truncated" if size > actual_size else "too long"
        raise ValueError(f"the file is {problem}: it declares {size} bytes but has {actual_size}")


def _split_arrays(data: np.ndarray, table: list[Any]) -> list[np.ndarray]:
    arrays, start = [], 0
    for type_name, shape in table:
        if not DTYPES.fullmatch(type_name):
            raise ValueError(f"an array has the unsupported type {type_name!r:.50}")
        if len(shape) > 32 or not all(type(length) is int and length >= 0 for length in shape):
            raise ValueError(f"an array has the invalid shape {shape!r:.100}")
        dtype = np.dtype(type_name)
        end = start + math.prod(shape) * dtype.itemsize
        if end > len(data):
            raise ValueError(f"an array's declared size, {shape!r:.100}, is larger than the file")
        array = data[start:end].view(dtype).reshape(shape)
        if dtype.kind == "U" and data[start:end].view("<u4").max(initial=0) > 0x10FFFF:
            raise ValueError("an array contains text that is not Unicode")
        # A view of a small array would keep the whole file in memory.
        arrays.append(array.astype(dtype.newbyteorder("="), copy=4 * array.nbytes < len(data)))
        start = end + -end % ALIGNMENT
    if start != len(data):
        raise ValueError("the arrays do not fill the file")
    return arrays
