"""What the npm harnesses share. Their JSON events say how a turn went, since an exit code may mislead."""

from dataclasses import dataclass
from typing import Any, ClassVar
from urllib.parse import urlsplit

from harness_evaluator.adapters.base import (
    AdapterResult,
    BaseAdapter,
    Session,
    Toolchain,
    as_text,
    exit_error,
    result_of,
)
from harness_evaluator.config.base import Spec
from harness_evaluator.sandbox.base import Progress, Sandbox, quiet
from harness_evaluator.sandbox.install import npm_package, ripgrep, ripgrep_launcher
from harness_evaluator.wire import Api, Usage
from harness_evaluator.wire.fields import Json, count, load

CUSTOM, OPENROUTER = "gateway", "openrouter"
VENDORS = {Api.MESSAGES: "anthropic", Api.RESPONSES: "openai", Api.GEMINI: "google"}
LISTING_SECONDS = 120
"""For asking a harness which models it knows."""
_THROUGH_A_FILE = (
    'file=$(mktemp) && exec 3>>"$file" 4<"$file" && rm "$file" || exit; '
    '(ended=; trap ended=1 TERM; while [ -z "$ended" ]; do cat <&4; sleep 1 >/dev/null 2>&1 & wait; done) & '
    '"$@" >&3 3>&- 4<&-; code=$?; '
    "kill $! 2>/dev/null; wait; cat <&4; exit $code"
)


@dataclass(slots=True)
class TurnEvents:
    """What the events have said since the last prompt."""

    finished: bool = False
    error: str | None = None
    turn_limit: bool = False
    final_message: str = ""


class EventAdapter(BaseAdapter):
    package: ClassVar[str]
    """The harness's name on npm."""
    ripgrep_file: ClassVar[str | None] = None
    """For a harness that downloads ripgrep on first use: the place where it keeps it. A box gets ours there."""
    after_install: ClassVar[str] = ""
    """A shell line that completes the installation, which is read-only from then on."""
    exits_without_flushing: ClassVar[bool] = False
    """It drops the events that a full pipe has not yet taken, and the last ones say how its turn ended."""

    conversation: str | None = None
    """The harness's id for the conversation, once it has one."""
    usage: Usage | None = None

    async def prepare(self, sandbox: Sandbox, image: str | None = None, on_progress: Progress = quiet) -> Toolchain:
        assert self.version
        package = await npm_package(
            sandbox, self.package, self.version, image=image, on_progress=on_progress, after_install=self.after_install
        )
        if not self.ripgrep_file:
            return Toolchain((package.mount,), (), package.version, package.root)
        search = await ripgrep(sandbox, image, on_progress=on_progress)
        return Toolchain((package.mount, search.mount), (), package.version, package.root, search.root)

    async def attach(self, session: Session) -> None:
        await super().attach(session)
        if self.ripgrep_file:
            launcher = ripgrep_launcher(session.box.path(session.toolchain.ripgrep_root))
            await session.box.write({self._locate(self.ripgrep_file): launcher})

    def program(self, name: str) -> str:
        """One of the package's commands. It is not on the agent's PATH, where it would bring its dependencies' too."""
        return self.session.box.path(f"{self.session.toolchain.root}/node_modules/.bin/{name}")

    async def run(self, task_prompt: str, timeout: float | None = None) -> AdapterResult:
        turn = TurnEvents()
        argv, stdin = self.get_command(), self.as_input(task_prompt)
        if self.exits_without_flushing:
            argv, stdin = through_a_file(argv, stdin)
        done = await self.launch(argv, stdin, timeout, lambda line: self.see(load(line), turn))
        return result_of(
            done,
            error=turn.error or (None if turn.finished else exit_error(done)),
            turn_limit=turn.turn_limit,
            final_message=turn.final_message,
            usage=self.usage,
        )

    def as_input(self, prompt: str) -> str:
        """What to write to the harness, so that its model gets the prompt as text."""
        return as_text(prompt)

    def see(self, event: Json, turn: TurnEvents) -> None:
        """Read one event. The agent can print to the same stream, so any member may have the wrong type."""
        raise NotImplementedError

    def add_usage(self, usage: Usage) -> None:
        self.usage = (self.usage or Usage()) + usage


def through_a_file(argv: list[str], stdin: str) -> tuple[list[str], str]:
    """Gives a command a file as its stdout, which is never full. That is passed on each second, in case it is killed.

    The script goes in on stdin. On the command line, an agent's `pkill -f sleep` would match it.
    """
    return ["sh", "-c", 'read -r script; eval "$script"', "sh", *argv], f"{_THROUGH_A_FILE}\n{stdin}"


def counts(document: Json, *keys: str) -> list[int]:
    return [count(document.get(key)) for key in keys]


def flag(name: str, value: Any) -> list[str]:
    """An option and its value, or nothing if it has none."""
    return [] if value is None else [name, str(value)]


class AnyProviderAdapter(EventAdapter):
    """A harness that speaks every API, and chooses one by the name of a provider."""

    class Options(Spec):
        model_flag: str = ""
        """What the harness is given as its model: `provider/name`, or only the name."""

    @property
    def provider(self) -> str:
        """The harness's name for it. A built-in provider brings its catalog and its caching."""
        on_openrouter = urlsplit(self.model.base_url or "").hostname == "openrouter.ai"
        return VENDORS.get(self.api or Api.CHAT, OPENROUTER if on_openrouter else CUSTOM)

    @property
    def model_name(self) -> str:
        """The harness's name for the model, without the provider."""
        typed: str = self.options.model_flag
        if typed in ("", self.model.name) or typed.endswith(f"/{self.model.name}"):
            return self.model.name
        return typed.removeprefix(f"{self.provider}/")

    @property
    def versioned_url(self) -> str:
        return self.session.base_url + ("/v1beta" if self.api is Api.GEMINI else "/v1")
