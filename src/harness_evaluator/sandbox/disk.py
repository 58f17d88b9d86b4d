"""Watches the disk while a box runs a command, and tells whether that box is the one that fills it.

Boxes share a disk, and a quota needs root and a file system that has them. So a thread reads the disk's free space,
which costs next to nothing. It counts the box's files only when enough space has gone to put the box past a limit.

Containers run this module too, so it imports only its neighbours and the standard library.
"""

import os
import re
import stat
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness_evaluator.sandbox.space import DiskEntry, Resource, Space, capacity, free_space, trim, walk

_RESOURCES: tuple[Resource, ...] = ("bytes", "inodes")
_FULL_BELOW = Space(2**16, 4)
# A box is stopped with this much left, or a tenth of the room if that is less, so that others can still write.
_RESERVE = Space(512 * 2**20, 50_000)
# A box that has added less than this, and less than a tenth of the disk, is not blamed: the disk was nearly full.
_NOTABLE = Space(256 * 2**20, 50_000)
# A box is blamed only if it holds this share of the room. With less, it might have fitted alone.
_FILLERS_SHARE = 0.75
# More than any box can write in a second. The pause between readings is half the time to fill the disk at this rate.
_FASTEST = Space(4 * 2**30, 500_000)
_SHORTEST_SECONDS, _LONGEST_SECONDS = 0.001, 0.1
_TIGHT_BYTES = 256 * 2**20
_QUICK_COUNT_SECONDS = 0.05
_FREEING_SECONDS = 2
_LONGEST_TICK_MS = 2000

# By device. A disk may be full so briefly that only one watch sees it, so the watches share what they saw.
_last_seen_full: dict[int, float] = {}


@dataclass(frozen=True, slots=True)
class WritableArea:
    """Where a box writes."""

    disk: Path
    """A folder on the disk that it shares with other boxes."""
    folders: Sequence[Path] = ()
    """The folders that count as its own. A box with none, such as an installation, is never blamed."""
    other_disks: Sequence[Path] = ()
    """Other shared disks, which must not be full either."""
    private_disks: Sequence[Path] = ()
    """Disks that no other box can fill. They count as its own folders."""
    image: Path | None = None
    """The root of an image that the box may change. Files there count if they are newer than the box."""


@dataclass(frozen=True, slots=True)
class DiskReport:
    """What was seen during one command."""

    filled: bool = False
    """The box passed its limit, or took nearly all the room."""
    trimmed: int = 0
    """How many of its files were then removed."""
    was_full: bool = False
    may_have_been_full: bool = False
    """The disk was filling, the next reading came late, and by then the space was free again."""
    was_tight: bool = False
    """The disk had so little room that it could have been filled and emptied unseen."""
    has_room_again: bool = False


class DiskMeter:
    """What one box started with, and what it has added. Make it before the box is filled, and `settle` it after."""

    def __init__(self, area: WritableArea, limit_mb: int | None) -> None:
        self.area, self.limit = area, limit_mb and limit_mb * 2**20
        self.device = area.disk.stat().st_dev
        self.free_at_first = free_space(area.disk)
        self.notable = _NOTABLE.least(Space(*(each // 10 for each in capacity(area.disk))))
        self.first = self.usage = Space()
        self.count_seconds = 0.0
        self.fills = 0
        self._born = time.time() - 1  # a file system's clock may lag
        self._on_tmpfs = _is_tmpfs(self.device)
        # Both by the path's hash, which takes far less memory.
        self._first_sizes: dict[int, int] = {}
        self._first_stamps: dict[int, int] = {}

    def settle(self) -> None:
        """What the box holds now was given to it, and does not count toward its limit."""
        began, size, newest = time.monotonic(), 0, 0
        for entry in walk(self.area.folders):
            self._first_sizes[hash(entry.path)] = entry.facts.st_size
            self._first_stamps[hash(entry.path)] = self._stamp(entry.facts)
            newest = max(newest, entry.facts.st_ctime_ns)
            size += entry.space.bytes if self._counts(entry) else 0
        self.first = self.usage = Space(size, len(self._first_sizes))
        self.count_seconds = 1.0 if self.area.image else time.monotonic() - began
        if newest:
            _wait_for_clock(self.area.folders[0], newest)

    def first_size(self, path: str) -> int | None:
        return self._first_sizes.get(hash(path))

    def unchanged(self, folder: Path, paths: Collection[str]) -> set[str]:
        """Those files below the folder that are as the box got them, and whose folders have not been replaced."""
        if self._on_tmpfs and os.statvfs(self.area.disk).f_flag & os.ST_NOATIME:
            return set()  # A write through mmap may leave no trace there, so every file has to be read.
        in_place = {"": True}

        def is_in_place(path: str) -> bool:
            if path not in in_place:
                parent = path.rpartition("/")[0]
                in_place[path] = is_in_place(parent) and self.is_unchanged(f"{folder}/{path}", is_folder=True)
            return in_place[path]

        reachable = (path for path in paths if is_in_place(path.rpartition("/")[0]))
        return {path for path in reachable if self.is_unchanged(f"{folder}/{path}", is_folder=False)}

    def is_unchanged(self, path: str, *, is_folder: bool) -> bool:
        """For a folder, this says nothing about its content."""
        try:
            facts = os.lstat(path)
        except OSError:
            return False
        return stat.S_ISDIR(facts.st_mode) == is_folder and self._first_stamps.get(hash(path)) == self._stamp(facts)

    def bytes_of(self, entry: DiskEntry) -> int:
        return entry.space.bytes

    def entries(self, *, unlock: bool) -> Iterator[DiskEntry]:
        area = self.area
        if area.image:
            return filter(self._counts, walk([area.image, *area.private_disks]))
        return walk([*area.folders, *area.private_disks], unlock=unlock)

    def _counts(self, entry: DiskEntry) -> bool:
        return not self.area.image or entry.facts.st_ctime >= self._born

    def _stamp(self, facts: os.stat_result) -> int:
        """Changes with any write to a file. A program can set a file's mtime back, but not its ctime."""
        if stat.S_ISDIR(facts.st_mode):
            return facts.st_ino
        accessed = self._on_tmpfs and facts.st_atime_ns  # there, a write through mmap may change no other time
        return hash((facts.st_ino, facts.st_mode, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns, accessed))


def _is_tmpfs(device: int) -> bool:
    with suppress(OSError):
        pattern = rb"(?m)^\d+ \d+ %d:%d .* - tmpfs " % (os.major(device), os.minor(device))
        return bool(re.search(pattern, Path("/proc/self/mountinfo").read_bytes()))
    return False


def _wait_for_clock(folder: Path, ctime_ns: int) -> None:
    """Until the file system's clock has passed that time. A write within the same tick would not change a ctime."""
    with suppress(OSError), tempfile.TemporaryFile(dir=folder) as probe:
        for _ in range(_LONGEST_TICK_MS):
            if os.fstat(probe.fileno()).st_ctime_ns > ctime_ns:
                return
            time.sleep(0.001)
            os.utime(probe.fileno())


class DiskWatch:
    """Watches from when it is made until `finish`. It calls `stop`, from its thread, if the command has to end.

    `room` is what the disk had free with no box on it.
    """

    def __init__(self, meter: DiskMeter, room: Space, stop: Callable[[], object]) -> None:
        self._meter, self._area, self._room, self._stop = meter, meter.area, room, stop
        self._reserve = _RESERVE.least(Space(*(each // 10 for each in room))).most(_FULL_BELOW)
        self._fills_before = meter.fills
        self._free = self._lowest = free_space(self._area.disk)
        self._private_free = [free_space(disk) for disk in self._area.private_disks]
        self._began = self._read_at = self._counted_at = time.monotonic()
        self._taken = Space()  # by anyone, since the last count
        self._exhausted: Resource | None = None
        self._was_full = self._may_have_been_full = self._was_tight = False
        self._read()
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="disk", daemon=True)
        self._thread.start()

    def finish(self) -> DiskReport:
        """Call it once the command's processes are dead. It may take as long as a count of the box's files."""
        self._ended.set()
        self._thread.join()
        self._read()
        meter, troubled = self._meter, bool(self._exhausted or self._was_full)
        cheap = meter.limit and meter.count_seconds < _QUICK_COUNT_SECONDS
        if troubled or cheap or self._may_be_filler():
            self._count(unlock=True)
        trimmed = 0
        if resource := self._exhausted:
            added = getattr(meter.usage.minus(meter.first), resource)
            trimmed = trim(meter.entries(unlock=True), meter.first_size, resource, added)
            self._count(unlock=False)
        elif self._was_full:
            self._wait_for_room()
        filled = meter.fills > self._fills_before  # an overlapping command may have seen it first
        return DiskReport(filled, trimmed, self._was_full, self._may_have_been_full, self._was_tight, self._has_room())

    def _wait_for_room(self) -> None:
        """A deleted file that was still open frees its space some time after its process is killed."""
        deadline = time.monotonic() + _FREEING_SECONDS
        while not self._has_room() and time.monotonic() < deadline:
            time.sleep(0.01)
            self._read()

    def _watch(self) -> None:
        while not (self._was_full or self._meter.fills > self._fills_before):
            if self._ended.wait(self._pause()):
                return
            try:
                self._read()
                if self._count_is_due():
                    self._count(unlock=False)
            except OSError:  # the box's folder is gone, which its command will report
                return
        self._stop()

    def _pause(self) -> float:
        meter = self._meter
        if self._free.bytes < _TIGHT_BYTES:  # `fallocate` takes no time, and its file may soon be gone
            return _SHORTEST_SECONDS
        spare = min([self._free.bytes, *(free.bytes for free in self._private_free)])
        if meter.limit:
            spare = min(spare, meter.limit - meter.usage.minus(meter.first).bytes)
        seconds = _seconds_to_fill(Space(spare, self._free.inodes)) / 2
        return min(max(seconds, _SHORTEST_SECONDS), _LONGEST_SECONDS)

    def _read(self) -> None:
        before, self._free = self._free, free_space(self._area.disk)
        private_before, self._private_free = self._private_free, list(map(free_space, self._area.private_disks))
        earlier, self._read_at = self._read_at, time.monotonic()
        for then, now in zip([before, *private_before], [self._free, *self._private_free], strict=True):
            self._taken = self._taken.plus(then.minus(now))
        self._lowest = self._lowest.least(self._free)
        shared = [self._free, *map(free_space, self._area.other_disks)]
        if _is_full(self._free):
            _last_seen_full[self._meter.device] = self._read_at
        self._was_full |= any(map(_is_full, shared)) or _last_seen_full.get(self._meter.device, 0) >= self._began
        self._was_tight |= any(free.bytes < _TIGHT_BYTES for free in shared)
        if self._read_at - earlier > _seconds_to_fill(before):
            freed = self._free.minus(before)
            self._may_have_been_full |= any(
                left < room / 2 and back > room / 4 for left, back, room in zip(before, freed, self._room, strict=True)
            )
        if any(map(_is_full, self._private_free)):
            self._blame("bytes" if min(self._private_free).bytes < _FULL_BELOW.bytes else "inodes")

    def _count_is_due(self) -> bool:
        meter, rested = self._meter, time.monotonic() - self._counted_at
        if self._was_full or (self._may_be_filler() and (self._is_low() or rested > 4 * meter.count_seconds)):
            return True
        # Space that one box frees can hide what another takes at the same moment.
        return bool(meter.limit) and rested > max(10, 1000 * meter.count_seconds)

    def _is_low(self) -> bool:
        return any(left < reserve for left, reserve in zip(self._lowest, self._reserve, strict=True))

    def _may_be_filler(self) -> bool:
        return bool(self._excess(self._meter.usage.plus(self._taken)))

    def _count(self, *, unlock: bool) -> None:
        meter, began, size, number = self._meter, time.monotonic(), 0, 0
        if not self._area.folders:
            return
        self._taken = Space()
        for number, entry in enumerate(meter.entries(unlock=unlock), 1):
            size += meter.bytes_of(entry)
            if number % 256 == 0:
                self._read()
        self._counted_at = time.monotonic()
        meter.usage, meter.count_seconds = Space(size, number), self._counted_at - began
        if resource := self._excess(meter.usage):
            self._blame(resource)
        if not self._was_full:
            self._lowest = self._free

    def _blame(self, resource: Resource) -> None:
        self._exhausted = self._exhausted or resource
        self._meter.fills += 1

    def _excess(self, usage: Space) -> Resource | None:
        """What a box of this size has taken too much of."""
        meter = self._meter
        added = usage.minus(meter.first)
        if meter.limit and added.bytes > meter.limit:
            return "bytes"
        for index, resource in enumerate(_RESOURCES):
            holds_most = usage[index] >= _FILLERS_SHARE * self._room[index] and added[index] >= meter.notable[index]
            if holds_most and self._lowest[index] < self._reserve[index]:
                return resource
        return None

    def _has_room(self) -> bool:
        """Whether nothing but this box's own files takes up much of the room, and a fair part is free."""
        figures = zip(self._free, self._meter.usage, self._room, self._meter.notable, strict=True)
        enough = all(free >= notable and free + own >= _FILLERS_SHARE * room for free, own, room, notable in figures)
        return enough and bool(self._area.folders)


def _is_full(free: Space) -> bool:
    return free.bytes < _FULL_BELOW.bytes or free.inodes < _FULL_BELOW.inodes


def _seconds_to_fill(free: Space) -> float:
    return min(free.bytes / _FASTEST.bytes, free.inodes / _FASTEST.inodes)
