"""The contract of every sandbox. It never assumes that host and sandbox share a path or a network."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from harness_evaluator.config import Limits
from harness_evaluator.sandbox.files import File as File

WORKSPACE = "/workspace"
HOME = "/home/agent"
TOOLS = "/opt/harness-evaluator"
MAX_OUTPUT_BYTES = 2**20
NOT_RUNNABLE = (126, 127)
"""What a shell exits with when it cannot run a command."""
MAX_DOWNLOAD_BYTES = 2**31
HARNESS_LABEL = "harness-"

Progress = Callable[[str], None]
"""Is called with a line for each slow step, such as an installation."""


def quiet(text: str) -> None:
    """A `Progress` that does nothing."""


@dataclass(frozen=True, slots=True)
class Volume:
    """A cached folder that lives where the sandbox does: in the host's cache, or in the engine."""

    name: str


@dataclass(frozen=True, slots=True)
class Mount:
    source: Volume | Path
    """A volume, or a folder of the host. Neither is ever changed by a box. Without images, also a file of the host."""
    at: str
    copy: bool = False
    """Give the box a private, writable copy, or an overlay that acts as one. Otherwise the mount is read-only."""


@dataclass(frozen=True, slots=True)
class BoxSpec:
    image: str | None = None
    """For a container; None is the runner image."""
    mounts: tuple[Mount, ...] = ()
    ports: tuple[int, ...] = ()
    """The ports of the host's loopback that the box may reach, at `Box.url`."""
    network: bool = False
    limits: Limits = field(default_factory=Limits)
    as_image_user: bool = False
    """For a container: run as the image's own user, often root, who may then change the image's files."""


@dataclass(frozen=True, slots=True)
class Command:
    argv: Sequence[str]
    cwd: str = WORKSPACE
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to a bare environment: HOME, LANG, TMPDIR and the system's PATH. Nothing comes from the host."""
    path: Sequence[str] = ()
    """Folders to search before the system's."""
    stdin: bytes = b""
    timeout: float | None = None
    on_line: Callable[[bytes], None] | None = None
    """Sees each line of stdout as it comes, including those that the cap drops."""


@dataclass(frozen=True, slots=True)
class Completed:
    exit_code: int
    stdout: str
    """Past `MAX_OUTPUT_BYTES`, the head and the tail with a marker between them. So is `stderr`."""
    stderr: str
    seconds: float
    timed_out: bool = False
    out_of_memory: bool = False
    out_of_disk: bool = False
    """It was stopped because its own box had filled the disk, or passed `Limits.disk_mb`."""


class Box(Protocol):
    """One open sandbox. `WORKSPACE`, `HOME` and /tmp are writable, and last until it closes.

    Mount points, `cwd` and the paths given to `write`, `read` and `download` are the sandbox's own names.
    A path inside an argument, a variable or a file goes through `path` first.
    """

    def path(self, name: str) -> str:
        """What a process in the box calls `name`. The same, except in a sandbox with no mounts of its own."""

    def url(self, port: int) -> str:
        """Where a process in the box reaches one of `BoxSpec.ports`, as http://127.0.0.1:N."""

    async def run(self, command: Command) -> Completed:
        """Run to the end. On return, timeout or cancellation, every process that it started is dead.

        If commands overlap in a container, their daemons last until the last of them ends.
        """

    async def kill(self) -> None:
        """End the command that is in progress or just starting, whose `run` then returns what it has.

        The box stays usable, and a later command is not affected.
        """

    async def write(self, files: Mapping[str, File | None]) -> None:
        """Create, replace or (for None) delete files. Whatever is in the way is replaced, never followed."""

    async def read(self, name: str, limit: int) -> bytes | None:
        """A regular file's content; None if it is missing, a link, or larger than `limit` bytes."""

    async def unchanged(self, folder: str, paths: Collection[str]) -> set[str]:
        """Those files, relative to a copied mount, that are still as the box got them. No file is read."""

    def download(self, folder: str, omit: Collection[str] = ()) -> AbstractAsyncContextManager[Path]:
        """The folder on the host, for as long as the context lasts. Its content is untrusted: follow no link.

        The paths in `omit` are not needed, and may be missing. A container sends `MAX_DOWNLOAD_BYTES` at most. Past
        that, its largest files keep only their size.
        """


@dataclass(frozen=True, slots=True)
class Recipe:
    """How to fill folders once, so that later boxes can mount them."""

    key: str
    """Identifies the content. The sandbox adds its platform and image."""
    folders: tuple[str, ...]
    """Each becomes a volume, to be mounted at the same place. Starts empty, or as a copy that `spec` puts there."""
    fill: Callable[[Box], Awaitable[None]]
    """Runs with the network, `npm`, `uv`, a Python, and the host's proxy, certificate and package index settings."""
    spec: BoxSpec = field(default_factory=BoxSpec)
    in_runner: bool = False
    """Fill in the runner image, for the platform of `spec.image`. A task's image has only the tools it came with."""

    @property
    def label(self) -> str:
        """Starts the names of its volumes, so that `cache prune` can keep the programs that came from a registry."""
        return HARNESS_LABEL if self.key.startswith(("npm ", "pypi ")) else ""


class Sandbox(Protocol):
    """A way to make boxes. Its own faults raise `SandboxError`."""

    name: str
    runs_images: bool

    def open(self, spec: BoxSpec) -> AbstractAsyncContextManager[Box]: ...

    async def build(self, recipe: Recipe) -> tuple[Volume, ...]:
        """The recipe's volumes, filled now unless they are cached and intact. All or nothing, safe across processes.

        Volumes that are filled again have new names. The damaged ones are removed once no box has them mounted.
        """

    async def is_intact(self, volume: Volume) -> bool:
        """Whether every file that `build` left in it is still there, at its full size. Changes nothing."""

    async def build_image(self, folder: Path) -> str:
        """The image that the folder's Dockerfile describes, cached by the folder's content. Needs `runs_images`."""

    async def workdir_of(self, image: str) -> str:
        """The image's WORKDIR. Needs `runs_images`."""

    async def unenforced(self, limits: Limits) -> tuple[str, ...]:
        """The names of those limits that are set but that this sandbox cannot hold a box to."""

    async def sweep(self) -> None:
        """Remove the boxes that a killed process left behind."""
