"""The run folder on the host, and its trajectories, which are written from the gateway's calls. No box can reach it."""

import asyncio
import json
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any, Self

from harness_evaluator import wire
from harness_evaluator.agent.job import Job
from harness_evaluator.config.files import appending, make_folder, make_private
from harness_evaluator.config.run import secrets_of
from harness_evaluator.evaluator.judge_loop.environment import WRITABLE, BundleEnvironment, copy_files
from harness_evaluator.gateway.lease import CallSink
from harness_evaluator.masking import Secrets
from harness_evaluator.records import Call, CallState, Capture
from harness_evaluator.sandbox import files
from harness_evaluator.wire.conversation import CallChain, Purpose, Turn, conversation_of

PRIVATE = ".judge_private"
SUMMARY = "logs/run_summary.json"
CLEAN = "logs/trajectory.clean.jsonl"
RAW = "logs/trajectory.raw.jsonl"
EVENTS = "logs/run_events.jsonl"
MAX_TEXT = 4000
MAX_INPUT_TEXT = 2000
_NOTHING_SAID = re.compile(r"\s*[.,;:!?…。，；：！？、·-]{0,3}\s*")  # noqa: RUF001
_WITHOUT_ROUND = ("run_context", "initial_prompt_audit", "run_finished")
log = logging.getLogger(__name__)
CATCH_UP_SECONDS = 5
_DENIED = re.compile("read-only file system", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class RunFolder:
    path: Path
    alone: bool
    """It belongs to the `loop` command and not to a matrix, so it gets its own copies of the task's files."""
    secrets: Secrets = field(default_factory=Secrets)

    @classmethod
    def of(cls, job: Job) -> Self:
        secrets = Secrets(secrets_of(job.config))
        if job.run_folder:
            return cls(job.run_folder.absolute(), alone=True, secrets=secrets)
        runs = job.config.judge_loop.runs_dir or default_runs_dir(job.config.results_db)
        return cls(runs.absolute() / job.cell.run_name / job.cell.id, alone=False, secrets=secrets)

    @property
    def private(self) -> Path:
        return self.path.parent / PRIVATE / self.path.name

    def submission(self, number: int) -> Path:
        return self.path / f"logs/submissions/round_{number:02}"

    def create(self) -> None:
        """An earlier attempt's folder is moved aside, so that the final attempt always has the plain name."""
        if (self.path / "logs").exists():
            self._mask()  # That attempt may have been killed before it could.
            suffix = next(f".{n}" for n in count(1) if not Path(f"{self.path}.{n}").exists())
            for folder in filter(Path.exists, (self.path, self.private)):
                folder.rename(f"{folder}{suffix}")
        for folder in (self.private, *(self.path / name for name in WRITABLE)):
            make_folder(folder)

    def add_public(self, environment: BundleEnvironment) -> None:
        public = self.path / "public"
        if not self.alone:
            public.symlink_to(environment.public)
            return
        copy_files({name: environment.public / name for name in environment.contents.files}, public, read_only=True)
        for name, target in environment.contents.environments.items():
            (public / name).parent.mkdir(parents=True, exist_ok=True)
            (public / name).symlink_to(target)

    def tidy(self) -> None:
        """Of a cell's private folder, only the judge's results stay."""
        for entry in self.private.iterdir() if self.private.exists() and not self.alone else ():
            if not entry.match("judge_result_round_*.json"):
                files.remove(entry)
        self._mask()
        self.seal()

    def seal(self) -> None:
        """Until now, copies had the ordinary modes that a judge's box needs, and the two folders kept others out."""
        make_private(self.path)
        make_private(self.private)
        with suppress(OSError):
            self.private.rmdir()  # It is empty if no judge ran.

    def _mask(self) -> None:
        for folder in (self.private, *(self.path / name for name in ("outputs", "workspace", "logs"))):
            self.secrets.mask_files(folder)


def default_runs_dir(database: Path) -> Path:
    return database.with_name(f"{database.stem}_runs")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Trajectory:
    def __init__(self, folder: Path, secrets: Secrets | None = None) -> None:
        self.folder, self._secrets = folder, secrets or Secrets()
        self.round = 1
        self.warnings: list[dict[str, Any]] = []

    def record(self, kind: str, /, **fields: Any) -> None:
        """Whole in the raw trajectory, and shortened in the clean one."""
        self.raw(kind, **fields)
        if kind == "assistant_text" and _NOTHING_SAID.fullmatch(fields["text"]):
            return
        if kind not in _WITHOUT_ROUND:
            fields = {"round": self.round, **fields}
        self._append(CLEAN, {"kind": kind, **shorten(fields, MAX_INPUT_TEXT if kind == "tool_call" else MAX_TEXT)})

    def raw(self, kind: str, /, **fields: Any) -> None:
        self._append(RAW, {"type": kind, "at": now(), "round": self.round, **fields})

    def event(self, kind: str, /, **fields: Any) -> None:
        """A step of the loop itself."""
        self._append(EVENTS, {"type": kind, "at": now(), "round": self.round, **fields})

    def warn(self, code: str, message: str, **details: Any) -> None:
        self.warnings.append({"round": self.round, "code": code, "message": message, "details": details})
        self.record("trajectory_warning", code=code, message=message, details=details)

    def _append(self, name: str, record: dict[str, Any]) -> None:
        with appending(self.folder / name) as stream:
            stream.write(self._secrets.mask(json.dumps(record, default=asdict).encode()) + b"\n")


def shorten(value: Any, limit: int) -> Any:
    """Each long string keeps its start and its end."""
    if isinstance(value, dict):
        return {key: shorten(item, limit) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [shorten(item, limit) for item in value]
    if isinstance(value, str) and len(value) > limit:
        half = limit // 2 - 25
        return f"{value[:half]}\n[{len(value) - 2 * half} characters left out]\n{value[-half:]}"
    return value


class Transcript:
    """Stands between a lease and its call log, and reads each call on the way."""

    def __init__(self, sink: CallSink, trajectory: Trajectory, on_request: Callable[[wire.Api, bytes], None]) -> None:
        self._sink, self._trajectory, self._on_request = sink, trajectory, on_request
        self._history = CallChain()
        self._unwritten: dict[str, Call] = {}
        self._awaited: list[wire.ToolCall] = []
        """The tool calls whose results are still to come."""
        self._has_tools = False
        self._unread: dict[str, tuple[Call, asyncio.Event]] = {}

    async def catch_up(self) -> None:
        """A harness may act on a reply before its call is kept. What follows from a reply belongs after it."""
        with suppress(TimeoutError):
            async with asyncio.timeout(CATCH_UP_SECONDS):
                for call, read in list(self._unread.values()):
                    if call.state is not CallState.PENDING:
                        await read.wait()

    async def record(self, call: Call) -> None:
        if call.state is CallState.PENDING:
            self._unread.setdefault(call.id, (call, asyncio.Event()))
        await self._sink.record(call)

    async def keep(self, call: Call, capture: Capture) -> None:
        try:
            self._read(call, capture)
        except (OSError, RecursionError):  # the call must be stored whatever becomes of its transcript
            log.warning("A call is missing from the trajectories in %s.", self._trajectory.folder)
        if unread := self._unread.pop(call.id, None):
            unread[1].set()
        await self._sink.keep(call, capture)

    def _read(self, call: Call, capture: Capture) -> None:
        endpoint = wire.endpoint(call.method, call.path)
        if not endpoint or not endpoint.billable or endpoint.retrieves:
            return
        exchange = capture.exchange(call, endpoint)
        self._history.add(exchange)
        self._unwritten[call.id], turn = call, self._history.links[-1].turn
        facts = {"model": call.model, "status": call.status, "usage": call.usage, "error": call.error}
        self._trajectory.raw("model_call", call_id=call.id, **facts, messages=turn.messages, reply=turn.reply)
        if exchange.prompt.tools:
            self._has_tools = True
            self._on_request(endpoint.api, capture.request_body)
        if self._has_tools:  # until then, a side call cannot be told from the conversation
            self.flush()

    def flush(self) -> None:
        conversation = conversation_of(self._history)
        threads = (conversation.main, *conversation.side)
        found = {turn.call_id: (thread.purpose, turn) for thread in threads for turn in thread.turns}
        unwritten, self._unwritten = self._unwritten, {}
        for call in unwritten.values():
            purpose, turn = found[call.id]
            if purpose is Purpose.MAIN:
                self._write(turn, call)
            elif purpose is not Purpose.TITLE:
                facts = {"usage": call.usage, "metadata": {"call_id": call.id, "model": call.model}}
                self._trajectory.record("context_event", subtype=purpose, message=turn.reply.text, **facts)

    def _write(self, turn: Turn, call: Call) -> None:
        record, reply = self._trajectory.record, turn.reply
        for result in (message for message in turn.messages if message.role == "tool"):
            self._write_result(result)
        if call.failed:
            metadata = {"call_id": call.id, "status": call.status}
            record("context_event", subtype="api_error", message=call.error, usage=call.usage, metadata=metadata)
            return
        if reply.reasoning:
            record("assistant_thinking", text=reply.reasoning)
        if reply.text:
            record("assistant_text", text=reply.text)
        for made in reply.tool_calls:
            record("tool_call", tool=made.name, tool_use_id=made.id, input=made.arguments)
        self._awaited = list(reply.tool_calls)

    def _write_result(self, result: wire.Message) -> None:
        """Once, though a request that is sent again brings it again. Some harnesses change a call's id."""
        if not self._awaited:
            return
        made = next((made for made in self._awaited if made.id == result.tool_call_id), self._awaited[0])
        self._awaited.remove(made)
        self._trajectory.record("tool_result", tool_use_id=made.id, ok=not result.is_error, text=result.text)
        if denied := next(filter(_DENIED.search, result.text.splitlines()), None):
            self._trajectory.record("policy_deny", tool=made.name, reason=denied.strip())
