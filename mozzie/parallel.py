"""Threads and worker processes."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor


def cores() -> int:
    """The cores that this process may use, which in a container or a batch job are fewer than the machine's."""
    return os.process_cpu_count() or 1


def in_threads[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, in order, and only a few items ahead."""
    threads = min(16, cores())
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, items, buffersize=4 * threads)


def exit_with_parent() -> None:
    """In a spawned process: end when the parent is killed, rather than train on as an orphan."""
    if parent := multiprocessing.parent_process():

        def watch() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=watch, daemon=True).start()
