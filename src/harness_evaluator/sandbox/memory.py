"""Whether the kernel killed a process to free memory, and whether the box or the machine had run out.

Containers run this module too, so it imports only the standard library.
"""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class MemoryEvents(NamedTuple):
    kills: int = 0
    """Of processes in the box's control group."""
    at_limit: int = 0
    """How often the group came up against its own limit."""
    machine_kills: int = 0
    """Of any process, where no group counts those of the box."""

    def since(self, earlier: "MemoryEvents", *, was_stopped: bool) -> "MemoryEvents":
        """If we stopped the command ourselves, kills elsewhere on the machine do not explain its end."""
        events = MemoryEvents(*(now - then for now, then in zip(self, earlier, strict=True)))
        return events._replace(machine_kills=0) if was_stopped else events


def memory_events(group: Path | None) -> MemoryEvents:
    """`group` is the folder of a control group, of either version."""
    if group and (events := _read(group / "memory.events")):
        return MemoryEvents(_figure(events, "oom_kill"), _figure(events, "oom"))
    if group and (events := _read(group / "memory.oom_control")):
        refusals = (_read(group / name) for name in ("memory.failcnt", "memory.memsw.failcnt"))
        return MemoryEvents(_figure(events, "oom_kill"), sum(int(count or 0) for count in refusals))
    return MemoryEvents() if group else MemoryEvents(machine_kills=_figure(_read(Path("/proc/vmstat")), "oom_kill"))


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text()
    return ""


def _figure(text: str, name: str) -> int:
    found = re.search(rf"^{name} (\d+)$", text, re.MULTILINE)
    return int(found[1]) if found else 0
