"""Python threads over nogil kernels.

Threads are started per call: OpenMP and a standing pool both hang in a forked child.
"""

import _thread
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np

from .cpu_quota import read_cpu_quota

# Starting a thread takes about 0.2 ms, so it needs about 1 ms of work to pay.
NANOSECONDS_PER_THREAD = 1e6
# Above glibc's largest mmap threshold, so that freeing it returns address space to the system.
_RESERVE_BYTES = 33 * 2**20
_START_TIMEOUT_SECONDS = 1

_worker = threading.local()


class _Stopped(BaseException):
    """Unwinds a worker after another one failed or was interrupted."""


def resolve_thread_count(n_jobs: object) -> int:
    """Turn ``n_jobs`` into a number of threads."""
    if n_jobs is not None:
        if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
            raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}.")
        if int(n_jobs) > 0:
            return int(n_jobs)
    cores = os.process_cpu_count() or 1
    cores = min(cores, read_cpu_quota() or cores)
    if n_jobs is not None:
        return max(1, cores + 1 + int(n_jobs))
    cap = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(cap)) if cap.isdecimal() and int(cap) > 0 else cores


def limit_thread_count(n_threads: int, nanoseconds: float) -> int:
    """How many of ``n_threads`` a job of about this duration can keep busy."""
    return max(1, min(n_threads, int(nanoseconds / NANOSECONDS_PER_THREAD)))


def check_cancellation() -> None:
    """Raise if the user pressed Ctrl-C or a sibling task failed. Long kernels call this."""
    # Merely entering a Python function lets the main thread run its signal handlers.
    if any(failure[0] is not None for failure in getattr(_worker, "failures", ())):
        raise _Stopped


def run_tasks[Item, Result](
    task: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> list[Result]:
    """Return ``[task(item) for item in items]``, computed on up to ``n_threads`` threads."""
    items = list(items)
    n_threads = min(n_threads, len(items))
    if n_threads <= 1:
        return [task(item) for item in items]
    results: list[Any] = [None] * len(items)

    def run(index: int) -> Sequence[int]:
        results[index] = task(items[index])
        return ()

    run_task_queue(run, range(len(items)), n_threads)
    return results


def run_task_queue[Item](
    task: Callable[[Item], Iterable[Item]], items: Iterable[Item], n_threads: int
) -> None:
    """Run ``task`` on each item, and on every item that a task yields, as it does so.

    The calling thread is one of the workers. The first exception stops the others at their next
    ``check_cancellation`` and is raised once they have ended.
    """
    from collections import deque

    waiting = deque(items)
    unfinished = len(waiting)
    changed = threading.Condition()
    # Allocated in advance, so that recording a MemoryError cannot raise another.
    failure: list[BaseException | None] = [None]
    outer_failures = getattr(_worker, "failures", ())

    def fail(error: BaseException) -> None:
        if failure[0] is None:
            failure[0] = error
        with suppress(MemoryError), changed:
            changed.notify_all()

    def work() -> None:
        nonlocal unfinished
        try:
            _worker.failures = (*outer_failures, failure)
            while True:
                with changed:
                    # The timeout keeps the wait open to Ctrl-C on Windows.
                    while unfinished and not waiting and failure[0] is None:
                        changed.wait(0.1)
                    if failure[0] is not None or not waiting:
                        return
                    item = waiting.popleft()
                for another in task(item):
                    with changed:
                        waiting.append(another)
                        unfinished += 1
                        changed.notify()
                with changed:
                    unfinished -= 1
                    changed.notify_all()
        except BaseException as error:
            fail(error)
        finally:
            _worker.failures = outer_failures

    started: list[_thread._ThreadHandle] = []
    try:
        for _ in range(n_threads - 1):
            _start_thread(work, started)
    except RuntimeError, MemoryError:
        pass  # the system has no room for another thread, and fewer give the same result
    except BaseException as error:
        fail(error)
    work()
    for thread in started:
        thread.join()
    if failure[0] is not None:
        raise failure[0]


def _start_thread(function: Callable[[], None], started: list[_thread._ThreadHandle]) -> None:
    """Add a new thread to `started`, or raise RuntimeError or MemoryError if memory is short."""

    def run_function() -> None:
        # glibc aborts the process if it cannot allocate NumPy's thread-local storage at first use.
        # Formatting a float uses it now, while the reserve is still free.
        with suppress(MemoryError):
            np.format_float_positional(0.5)
        has_storage.release()
        function()

    has_storage = threading.Lock()
    has_storage.acquire()
    reserve = np.empty(_RESERVE_BYTES, np.uint8)  # never touched, so it costs only address space
    try:
        # `Thread.start` waits for the new thread, forever if that dies of a MemoryError.
        started.append(_thread.start_joinable_thread(run_function, daemon=False))
    finally:
        del reserve
    # The next thread's reserve must not take the memory first.
    has_storage.acquire(timeout=_START_TIMEOUT_SECONDS)


def split_row_blocks(n_rows: int, n_threads: int, nanoseconds_per_row: float) -> list[slice]:
    """Cut rows into blocks: one per useful thread, and more so that Ctrl-C is seen in time."""
    nanoseconds = n_rows * nanoseconds_per_row
    n_threads = limit_thread_count(n_threads, nanoseconds)
    n_blocks = n_threads * (1 + int(nanoseconds / n_threads / 3e8))
    size = max(1, -(-n_rows // n_blocks))
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
