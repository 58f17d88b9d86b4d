"""What the host asks of a container. Requests are pickled; replies never are, as they come from the agent's side."""

from dataclasses import dataclass

from harness_evaluator.sandbox.files import File
from harness_evaluator.sandbox.space import Space

AGENT = 1000
STDOUT, STDERR, OUTCOME = b"1", b"2", b"="
"""The first byte of each message of a running command."""


@dataclass(frozen=True, slots=True)
class Provision:
    """The first request. An archive follows for each upload, then for each copy that has no source."""

    user: str | None
    """As an image names it, such as `root` or `33:33`. None is the agent."""
    home: str
    folders: tuple[str, ...]
    """To be made writable."""
    mount_points: tuple[str, ...]
    cached: tuple[str, ...]
    """Volumes that a build has filled."""
    filling: tuple[str, ...]
    """Volumes that this box is to fill."""
    uploads: tuple[str, ...]
    copies: tuple[tuple[str | None, str], ...]
    """From where, and to where."""
    ports: tuple[int, ...]
    most_connections: int
    disk_mb: int | None


@dataclass(frozen=True, slots=True)
class RunCommand:
    """Any further message on its stream kills the command."""

    argv: tuple[str, ...]
    cwd: str
    env: dict[str, str]
    stdin: bytes
    room: Space
    """What the engine's disk has free with no box on it."""


@dataclass(frozen=True, slots=True)
class Write:
    changes: list[tuple[tuple[str, ...], File | None]]


@dataclass(frozen=True, slots=True)
class Read:
    parts: tuple[str, ...]
    limit: int


@dataclass(frozen=True, slots=True)
class Download:
    parts: tuple[str, ...]
    omit: frozenset[str]
    limit: int
    room: int
    """What the disks on the way can hold. Past it, large files that the box did not start with lose their content."""


@dataclass(frozen=True, slots=True)
class FindUnchanged:
    """The reply has a byte for each path, which is 1 if the file is unchanged."""

    parts: tuple[str, ...]
    paths: tuple[str, ...]


Request = Provision | RunCommand | Write | Read | Download | FindUnchanged
