import _thread
import os
import re
import signal
import sys
from importlib.abc import MetaPathFinder
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from treecore._common import threads

IS_CI = bool(os.environ.get("CI"))
# Libraries that have no build for this Python version. Any other must be installed.
UNAVAILABLE_LIBRARIES = {"onnxruntime"} if sys.version_info >= (3, 15) else set()

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


class UnavailableLibraryFinder(MetaPathFinder):
    """The last finder: skips the test or test module that imports an unavailable library."""

    def find_spec(self, name, path, target=None):
        if name in UNAVAILABLE_LIBRARIES:
            pytest.skip(f"{name} has no build for this Python version", allow_module_level=True)


def pytest_configure():
    sys.meta_path.append(UnavailableLibraryFinder())


def pytest_sessionfinish(session):
    """In CI, a test that was skipped for a missing library or program fails the run."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    for report in reporter.stats.get("skipped", ()) if IS_CI and reporter else ():
        if re.search("could not import|not installed", str(report.longrepr)):
            reporter.write_line(f"\nERROR: CI must not skip {report.nodeid}", red=True)
            session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def reference_data_directory():
    """The directory of external data and reference results, by default beside the checkout."""
    directory = Path(os.environ.get("TREECORE_SHARED", Path(__file__).parents[2] / "shared"))
    if not directory.is_dir():
        (pytest.fail if IS_CI else pytest.skip)(f"the reference data is not at {directory}")
    return directory


@pytest.fixture
def count_threads(monkeypatch):
    """Use threads even for small jobs, and return a function that counts those of a call.

    The count is the maximum of threads started and not yet joined, plus the calling thread.
    """
    monkeypatch.setattr(threads, "NANOSECONDS_PER_THREAD", 1)
    start_joinable_thread = _thread.start_joinable_thread

    def count_threads(function, *arguments, **keywords):
        handles, counts = [], [1]

        def start_counted_thread(*arguments, **keywords):
            handle = start_joinable_thread(*arguments, **keywords)
            handles.append(handle)
            counts.append(len(handles) + 1)
            return SimpleNamespace(join=lambda: (handle.join(), handles.remove(handle)))

        with monkeypatch.context() as context:
            context.setattr(_thread, "start_joinable_thread", start_counted_thread)
            result = function(*arguments, **keywords)
        return max(counts), result

    return count_threads


@pytest.fixture(autouse=True, scope="session")
def enable_keyboard_interrupt():
    """A shell starts background jobs with SIGINT ignored, and a test of Ctrl-C would never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
