"""Select, at import, which build of the kernels to run."""

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from .cpu import get_supported_instruction_sets

_BUILDS = ("portable", "avx2", "avx512")


def _select_instruction_set() -> str:
    # A build for several architectures at once contains the portable kernels only.
    supported = [
        name
        for name in get_supported_instruction_sets()
        if name == "portable" or find_spec(f"treecore._split_{name}")
    ]
    requested = os.environ.get("TREECORE_ISA") or supported[-1]
    if requested not in supported:
        raise ImportError(
            f"TREECORE_ISA is {requested!r}, but this machine can run only {supported}."
        )
    return requested


_SELECTED_INSTRUCTION_SET = _select_instruction_set()


def instruction_set() -> str:
    """Name the build of the kernels in use.

    Every build gives the same models. Set the environment variable ``TREECORE_ISA`` before
    importing treecore to select one.

    Returns
    -------
    str
        ``"avx512"``, ``"avx2"`` or ``"portable"``.
    """
    return _SELECTED_INSTRUCTION_SET


@cache
def load_kernel(kernel: str, max_instruction_set: str = "avx512") -> Any:
    """Import the fastest usable build of `kernel` (``_split``), up to `max_instruction_set`."""
    limit = min(_BUILDS.index(_SELECTED_INSTRUCTION_SET), _BUILDS.index(max_instruction_set))
    names = (f"treecore.{kernel}_{target}" for target in _BUILDS[limit:0:-1])
    return import_module(next(filter(find_spec, names), f"treecore.{kernel}"))
