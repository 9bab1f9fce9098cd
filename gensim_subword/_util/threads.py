"""Thread pools for kernels that release the GIL, and deferral of SIGINT during updates that must be atomic."""

import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from gensim_subword._util.progress import track_batches

WORDS_PER_BATCH = 8192
"""Words or matrix rows per kernel call: enough to amortize the call, and few enough to keep Ctrl-C responsive."""

_MAX_PENDING_CALLS = 8


def resolve_workers(workers: int | None) -> int:
    """Return `workers`, or for None the number of CPUs that the affinity mask and the container's quota allow."""
    if workers is not None:
        return workers
    import joblib  # Most lookups start no thread, and should not wait for this import.

    return joblib.cpu_count()


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], workers: int | None
) -> list[Result]:
    """Return the results in order. No thread outlives the call, which keeps `fork` safe."""
    thread_count = resolve_workers(workers) if len(items) > 1 else 1
    pool = ThreadPoolExecutor(thread_count) if thread_count > 1 else None
    try:
        with track_batches(pool.map(function, items) if pool else map(function, items), len(items)) as results:
            return list(results)
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)


def map_batches[Result](
    function: Callable[[slice], Result], count: int, size: int, workers: int | None
) -> list[Result]:
    """Call `function` on consecutive slices of `range(count)`, each of at most `size` items."""
    return map_in_threads(
        function, [slice(start, min(start + size, count)) for start in range(0, count, size)], workers
    )


@contextmanager
def open_serial_executor(workers: int | None) -> Iterator[Callable[..., None]]:
    """Yield `submit(function, *arguments)`, which runs calls in order; asynchronously if `workers` > 1."""
    pending: deque[Future[Any]] = deque()

    def submit(function: Callable[..., Any], *arguments: Any) -> None:
        pending.append(pool.submit(function, *arguments))
        if len(pending) > _MAX_PENDING_CALLS or workers == 1:
            pending.popleft().result()

    with ThreadPoolExecutor(1) as pool:
        yield submit
        for future in pending:
            future.result()


@contextmanager
def defer_sigint() -> Iterator[None]:
    """Defer SIGINT (Ctrl-C) until the block ends."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) is None:
        yield
        return
    received = []
    previous_handler = signal.signal(signal.SIGINT, lambda signal_number, _: received.append(signal_number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
        if received:
            signal.raise_signal(signal.SIGINT)
