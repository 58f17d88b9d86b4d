"""Running a command's coroutine. asyncio is slow to load and `--help` imports this module, so it is imported on use."""

import signal
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from harness_evaluator.cli import output

T = TypeVar("T")
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_async(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    return asyncio.run(work)


def until_stopped(work: Coroutine[Any, Any, T], note: Callable[[str], None] = output.note) -> T:
    """For work that has sandboxes to clear up. A signal cancels it, and raises `KeyboardInterrupt` once it is done."""
    import asyncio

    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        task = loop.create_task(work)

        def stop() -> None:
            for number in SIGNALS:
                loop.remove_signal_handler(number)
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            task.cancel()
            note("Stopping, and clearing up. Press Ctrl-C again to leave at once.")

        for number in SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                loop.add_signal_handler(number, stop)
        try:
            return loop.run_until_complete(task)
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None
