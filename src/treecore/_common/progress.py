"""The progress bar behind ``verbose``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def track_progress(verbose: object, unit: str, total: int | None) -> Iterator[Callable[[], object]]:
    """Yield a function that any thread calls when it has finished one ``unit`` of work."""
    if not verbose:
        yield lambda: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit=unit) as bar:

        def report_progress() -> None:
            with bar.get_lock():
                bar.update()

        yield report_progress
