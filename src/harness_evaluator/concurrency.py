"""What asyncio leaves to its callers."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, TypeVar, cast

from harness_evaluator.errors import SetupError

T = TypeVar("T")
Item = TypeVar("Item")


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """The first error ends the other tasks, and is then raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            yield group
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__


async def each(work: Callable[[Item], Awaitable[T]], items: Iterable[Item], at_once: int) -> list[T]:
    """The results, in order. The first error ends the rest of the work, and is then raised as it is."""
    waiting, results = enumerate(items), dict[int, T]()

    async def work_through() -> None:
        for index, item in waiting:
            results[index] = await work(item)

    async with task_group() as group:
        for _ in range(at_once):
            group.create_task(work_through())
    return [results[index] for index in range(len(results))]


class Once:
    """What many need, made by whichever needs it first."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Any] = {}
        self._turns: defaultdict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def __call__(self, key: Hashable, make: Callable[[], Awaitable[T]]) -> T:
        """A failed set-up is remembered too, so that the others fail at once. A sandbox's fault is not."""
        async with self._turns[key]:
            if key not in self._made:
                try:
                    self._made[key] = await make()
                except SetupError as error:
                    self._made[key] = error
        if isinstance(made := self._made[key], SetupError):
            raise SetupError(str(made)) from made.__cause__
        return cast(T, made)

    def fail(self, key: Hashable, error: SetupError) -> None:
        """What was made has proved useless, so whoever needs it next fails at once."""
        self._made[key] = error

    def forget(self, made: object) -> bool:
        """Whoever needs this next makes it again. False if it was forgotten already."""
        keys = [key for key, value in self._made.items() if value is made]
        for key in keys:
            del self._made[key]
        return bool(keys)


async def uninterrupted(work: Awaitable[T]) -> T:
    """Finish the work even if cancelled meanwhile, and only then pass the cancellation on."""
    task = asyncio.ensure_future(work)
    cancelled = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled from (None if task.cancelled() else task.exception())
    return task.result()


async def in_thread(function: Callable[..., T], *arguments: object) -> T:
    """A thread cannot be cancelled, so wait for it: it must not write into a folder that is being removed."""
    return await uninterrupted(asyncio.to_thread(function, *arguments))


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """As `asyncio.run`, also from a thread whose event loop is running, as a notebook's is."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, work).result()
