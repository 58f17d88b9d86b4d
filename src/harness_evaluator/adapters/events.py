"""The base for a harness that reports in JSON lines. Its events say how a turn went; its exit code may mislead."""

from dataclasses import dataclass
from typing import Any, ClassVar

from harness_evaluator.adapters.base import BaseAdapter, as_text, exit_error, result_of
from harness_evaluator.adapters.records import AdapterResult, Toolchain
from harness_evaluator.sandbox.base import Progress, Sandbox, quiet
from harness_evaluator.sandbox.npm import npm_package
from harness_evaluator.wire import Usage
from harness_evaluator.wire.fields import Json, count, load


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

    conversation: str | None = None
    """The harness's id for the conversation, once it has one."""
    usage: Usage | None = None

    async def prepare(self, sandbox: Sandbox, image: str | None = None, on_progress: Progress = quiet) -> Toolchain:
        assert self.version
        package = await npm_package(sandbox, self.package, self.version, image=image, on_progress=on_progress)
        return Toolchain((package.mount,), (), package.version, package.root)

    def program(self, name: str) -> str:
        """One of the package's commands. It is not on the agent's PATH, where it would bring its dependencies' too."""
        return self.session.box.path(f"{self.session.toolchain.root}/node_modules/.bin/{name}")

    async def run(self, task_prompt: str, timeout: float | None = None) -> AdapterResult:
        turn = TurnEvents()
        done = await self.launch(
            self.get_command(), as_text(task_prompt), timeout, lambda line: self.see(load(line), turn)
        )
        return result_of(
            done,
            error=turn.error or (None if turn.finished else exit_error(done)),
            turn_limit=turn.turn_limit,
            final_message=turn.final_message,
            usage=self.usage,
        )

    def see(self, event: Json, turn: TurnEvents) -> None:
        """Take note of one event. The agent can print to the same stream, so no member's type is certain."""
        raise NotImplementedError

    def add_usage(self, usage: Usage) -> None:
        self.usage = (self.usage or Usage()) + usage


def counts(document: Json, *keys: str) -> list[int]:
    return [count(document.get(key)) for key in keys]


def flag(name: str, value: Any) -> list[str]:
    """An option and its value, or nothing if it has none."""
    return [] if value is None else [name, str(value)]
