"""What goes into an adapter, and what comes out."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from harness_evaluator.config import AuthMode, ObservabilityTier, TaskSpec
from harness_evaluator.sandbox.base import Box, Mount
from harness_evaluator.wire import Api, Usage


@dataclass(frozen=True, slots=True)
class AdapterInfo:
    name: str
    display_name: str
    description: str
    apis: tuple[Api, ...] = ()
    """The wire APIs that the harness speaks, the one it prefers first."""
    version: str | None = None
    """The release that is installed unless the run file asks for another. None if there is nothing to install."""
    logins: tuple[AuthMode, ...] = ()
    """The subscriptions that it can use through the gateway."""
    observability_tier: ObservabilityTier = ObservabilityTier.PARTIAL
    """The best that a result can record: `full` takes an open-source harness."""
    tolerance_pct: float = 1.0
    """How far its own token count may be from the gateway's before that is a discrepancy."""
    runs_commands: bool = True
    """Whether its model can run a command unattended, as it must to submit in a judge loop."""

    @property
    def calls_model(self) -> bool:
        return bool(self.apis)


@dataclass(frozen=True, slots=True)
class Toolchain:
    """An installed harness."""

    mounts: tuple[Mount, ...] = ()
    path: tuple[str, ...] = ()
    """Folders that join the agent's PATH."""
    version: str | None = None
    root: str = ""
    """Where the harness is, once mounted."""


@dataclass(frozen=True, slots=True)
class Sampling:
    """Settings that replace the harness's own. None leaves it as shipped."""

    temperature: float | None = None
    thinking: Literal["disabled", "adaptive"] | None = None
    system_prompt: str | None = None


@dataclass(frozen=True, slots=True)
class Session:
    """Where one conversation takes place."""

    box: Box
    toolchain: Toolchain
    cwd: str
    base_url: str = ""
    """The gateway as the box sees it, with no /v1."""
    token: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    path: Sequence[str] = ()
    """The task's own folders, searched before the toolchain's."""
    network_open: bool = False
    task: TaskSpec | None = None
    apply: Callable[[str], Awaitable[None]] | None = None
    """Applies a diff to the repository in the box."""
    solution_script: str | None = None
    """For a task whose reference is no diff: shell commands that solve it."""
    mcp_servers: Mapping[str, str] = field(default_factory=dict)
    """Name to the URL of a streamable HTTP server, as the box sees it."""
    sampling: Sampling = Sampling()


@dataclass(frozen=True, slots=True)
class AdapterResult:
    exit_code: int = 0
    stdout: str = ""
    stderr: str = ""
    timed_out: bool = False
    duration_ms: float = 0.0
    out_of_memory: bool = False
    error: str | None = None
    """Why the harness did not finish its turn, in its own words where it gave any."""
    turn_limit: bool = False
    final_message: str = ""
    usage: Usage | None = None
    """The harness's own count, for the conversation so far."""
    out_of_disk: bool = False
