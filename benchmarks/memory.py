"""How much memory a running process has needed so far. Linux only."""

from contextlib import suppress
from pathlib import Path


def peak_megabytes(pid: int) -> float:
    """Zero if the process has just ended."""
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return 0.0
