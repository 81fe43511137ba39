"""Imports of optional dependencies."""

from importlib import import_module
from types import ModuleType


def import_optional(module: str, package: str) -> ModuleType:
    """Import `module`, or raise an ImportError that names the `package` to install."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f'This feature needs {module.partition(".")[0]}. Run: pip install "{package}"'
        ) from error
