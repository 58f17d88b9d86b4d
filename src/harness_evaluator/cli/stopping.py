"""Stopping on a signal, so that a command clears up its sandboxes before it exits."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from harness_evaluator.cli import output

T = TypeVar("T")
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def until_stopped(work: Coroutine[Any, Any, T], note: Callable[[str], None] = output.note) -> T:
    """As `asyncio.run`. Any of the signals cancels the work, and raises `KeyboardInterrupt` once it has cleared up."""
    try:
        return asyncio.run(_listening(work, note))
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


async def _listening(work: Coroutine[Any, Any, T], note: Callable[[str], None]) -> T:
    loop, task = asyncio.get_running_loop(), asyncio.create_task(work)

    def stop() -> None:
        for number in SIGNALS:
            loop.remove_signal_handler(number)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        task.cancel()
        note("Stopping, and clearing up. Press Ctrl-C again to leave at once.")

    for number in SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            loop.add_signal_handler(number, stop)
    return await task
