"""What every adapter shares: `BaseAdapter`, and the records that go into it and come out."""

import json
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

from harness_evaluator.adapters.carried_servers import (
    complaint_about,
    launcher,
    launcher_place,
    read_failure,
    without_replaced_servers,
)
from harness_evaluator.adapters.carried_skills import carry_skills
from harness_evaluator.adapters.files import combine, find_files, read_file, read_settings
from harness_evaluator.adapters.links import through_links
from harness_evaluator.adapters.mcp_servers import McpServer, find_mcp_servers, is_mcp_file, without_servers
from harness_evaluator.adapters.skills import find_skills, stray_skill_files
from harness_evaluator.config import (
    AuthMode,
    HarnessSpec,
    Instructions,
    ModelSpec,
    ObservabilityTier,
    Provider,
    TaskSpec,
)
from harness_evaluator.config.base import Spec, fold
from harness_evaluator.config.ignored import ignored_options
from harness_evaluator.errors import InputError, nearest
from harness_evaluator.providers import BACKENDS, backend_for, vendor_of
from harness_evaluator.sandbox.base import HOME, Box, Command, Completed, File, Mount, Progress, Sandbox, quiet
from harness_evaluator.wire import Api, Usage
from harness_evaluator.wire.models import facts_of, likely_facts

# For each API: the variable that its SDKs take their address from, what they expect it to end in, and the key's.
SDK_VARIABLES = {
    Api.MESSAGES: ("ANTHROPIC_BASE_URL", "", "ANTHROPIC_API_KEY"),
    Api.RESPONSES: ("OPENAI_BASE_URL", "/v1", "OPENAI_API_KEY"),
    Api.CHAT: ("OPENAI_BASE_URL", "/v1", "OPENAI_API_KEY"),
    Api.GEMINI: ("GOOGLE_GEMINI_BASE_URL", "", "GEMINI_API_KEY"),
}
SIDE_CALLS_REDIRECTED = (
    "Its side calls go to the entry's model, as this endpoint may lack the ones that it would choose."
)
NEEDS_NETWORK = "has a `url`, which cannot be reached without `network: open`."
RESERVED_VARIABLES = {"HOME", "PATH", *(name for url, _, key in SDK_VARIABLES.values() for name in (url, key))}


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
    """The highest tier that a result can record. Only an open-source harness can be `full`."""
    tolerance_pct: float = 1.0
    """How far its own token count may be from the gateway's before that is a discrepancy."""
    counts_as_input: tuple[Literal["cache_read_tokens", "cache_write_tokens"], ...] = ()
    """The cached tokens that its own count includes in the input, and does not give apart."""
    runs_commands: bool = True
    """Whether its model can run a command unattended, as it must to submit in a judge loop."""
    fetches_at_start: tuple[str, ...] = ()
    """The npm packages that it tries to install for itself, and can do without. The mirror withholds them."""
    speaks_mcp: bool = True
    """If not, a scripted model submits in a judge loop with the command."""
    skill_folders: tuple[str, ...] = ()
    """Every place in which it looks for skills. A given skill that is in none of them is copied to the first."""
    has_mcp_servers: bool = False
    """Whether the adapter passes the entry's MCP servers on."""
    mcp_tool_separator: str = ""
    """What it puts between the names of a server and of its tool, if it does not start them with `mcp_`."""

    @property
    def has_skills(self) -> bool:
        return bool(self.skill_folders)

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
    ripgrep_root: str = ""
    """Where ripgrep's package is, if the harness needs it."""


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
    """For a task whose reference is not a diff: shell commands that solve it."""
    mcp_servers: Mapping[str, str] = field(default_factory=dict)
    """The URL of each streamable HTTP server, by name, as the box sees it."""
    sampling: Sampling = Sampling()
    carry: bool = True
    """Take the entry's skills and MCP servers to where the harness looks. If not, each file stays where it was put."""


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


class BaseAdapter:
    """One conversation with one harness. A subclass must define `info` and `get_command`."""

    info: ClassVar[AdapterInfo]
    Options: ClassVar[type[Spec]] = Spec
    """The keys of the entry's `config`."""
    settings_files: ClassVar[tuple[str, ...]] = ()
    """The places that `get_settings` may write to."""
    mcp_files: ClassVar[tuple[str, ...]] = ()
    """The MCP files that the harness reads itself. A server that is given in one of them keeps its other settings."""
    drops_long_skills: ClassVar[bool] = False
    """Whether it leaves out a skill whose description is over the format's limit. It then gets the start of it."""
    speaks_sse: ClassVar[bool] = True
    """Whether it can reach an MCP server over the transport that came before streamable HTTP."""
    system_prompt_file: ClassVar[str | None] = None
    """Where `attach` writes the session's system prompt, if it has one."""

    session: Session
    _last_stderr = ""

    def __init__(self, harness: HarnessSpec, model: ModelSpec) -> None:
        self.harness, self._model_label = harness, model.name
        self.model = model.model_copy(update={"name": model.id})
        """The entry under the provider's id, so that no adapter can pass a label to its harness."""
        self.facts = likely_facts(model.id)
        """What the vendor documents of the model, for a harness that would have looked it up online."""
        self.endpoint_apis = backend_for(model).endpoint_apis
        self.version = (harness.version or self.info.version) if self.info.version else None
        self.placed: list[str] = []
        """The paths in the repository that are not the agent's work, such as the files that `attach` wrote."""
        self.carried_servers: list[McpServer] = []
        """Once attached, the entry's MCP servers as the harness is to get them: a `url`, or a bare `command`."""
        self.ignored: list[str] = []
        """The settings of the session's `Sampling` that could not be applied."""
        self.options: Any = self._read_options()
        if reserved := sorted(RESERVED_VARIABLES & harness.env.keys()):
            raise InputError(
                f"harness {harness.name}: env: {reserved[0]} is set by the run. Remove it. "
                "An endpoint and its key go in the model entry, as base_url and api_key_env."
            )
        try:
            files = self.given_files = find_files(harness.files)
            """The entry's files by place: `~/...` in the home, otherwise in the repository."""
            self.team_settings = {at: read_settings(files[at]) for at in self.settings_files if at in files}
            strict = harness.instructions is not Instructions.KEEP  # Or else only the harness need read them.
            self.skills = find_skills(files, strict=strict)
            """Those among `given_files`, whether or not the harness has skills. Likewise `mcp_servers`."""
            self.mcp_servers = find_mcp_servers(files, harness.env, strict=strict)
        except InputError as error:
            raise InputError(f"harness {harness.name}: files: {error}") from None

    @classmethod
    def known_options(cls, config: Mapping[str, Any]) -> dict[str, Any]:
        """The part of an entry's `config` that has an effect."""
        return {key: value for key, value in config.items() if fold(key) in cls.Options.model_fields}

    @property
    def api(self) -> Api | None:
        """The API that the harness will speak: the model's vendor's if both sides have it, else the one it prefers."""
        shared = [api for api in self.info.apis if api in self.endpoint_apis]
        native = BACKENDS[vendor].apis[0] if (vendor := vendor_of(self.model.name)) else None
        return native if native in shared else next(iter(shared), None)

    @property
    def reaches_vendor(self) -> bool:
        """Whether the endpoint is the vendor's own, or a proxy to it. Any other may have no model but the entry's."""
        model, vendor = self.model, vendor_of(self.model.name)
        host = vendor if model.provider is Provider.SCRIPTED else model.provider
        if not (host and BACKENDS[host].own_models and self.api in BACKENDS[host].apis):
            return False
        return not model.base_url or (host is vendor and self.facts is not None)

    def incompatibility(self) -> str | None:
        """Why the harness cannot use this model's endpoint or login."""
        if not self.info.calls_model:
            return None
        if self.api is None:
            ours, theirs = " or ".join(self.info.apis), " and ".join(self.endpoint_apis)
            offered = f"the endpoint of {self._model_label} offers only {theirs}"
            return f"{self.info.display_name} speaks the {ours} API, but {offered}"
        if self.model.auth_mode not in (AuthMode.API_KEY, *self.info.logins):
            return f"{self.info.display_name} cannot use a {self.model.auth_mode} login"
        return None

    def notices(self) -> list[str]:
        """A line for each setting in the run file that has no effect on this harness."""
        known = self.known_options(self.harness.config)
        unused = [f"config.{key}" for key in self.harness.config if key not in known]
        if self.harness.version and not self.version:
            unused.append("version")
        if self.model.effort and self.info.calls_model and not self.applies("effort"):
            unused.append(f"the effort of {self._model_label}")
        lines = [f"{key} has no effect on {self.info.display_name}." for key in unused]
        return [f"harness {self.harness.name}: {line}" for line in (*lines, *self._notices_of_files())]

    def _notices_of_files(self) -> Iterator[str]:
        for skill in self.skills:
            if not self.info.has_skills:
                yield f"{self.info.display_name} has no skills, so the skill {skill.name} is only files."
            elif skill.may_be_unlisted:
                yield f"the skill {skill.name} sets `disable-model-invocation` or `paths`, so it may not be offered."
        yield from filter(None, map(self.cannot_take, self.mcp_servers))
        for place in stray_skill_files(self.given_files, self.skills):
            yield f"{place} is not in a folder such as .agents/skills/NAME, so it is given as a plain file."
        for place in self.given_files:
            if place.lower().endswith("mcp.json") and not is_mcp_file(place):
                yield f"{place} is given as a plain file. To have its servers started, give it as .mcp.json."

    def notices_off_the_web(self) -> list[str]:
        """Those that hold only without `network: open`."""
        remote = [server.name for server in self.mcp_servers if server.url and not self.cannot_take(server)]
        return [f"harness {self.harness.name}: the MCP server {name} {NEEDS_NETWORK}" for name in remote]

    def differences(self) -> list[str]:
        """A sentence for each way in which the harness cannot run here as it does for its users. Results keep them."""
        return []

    def differences_on_the_web(self) -> list[str]:
        """Those that matter only with `network: open`."""
        return []

    async def prepare(self, sandbox: Sandbox, image: str | None = None, on_progress: Progress = quiet) -> Toolchain:
        """Install the harness, unless it is cached. Raises `SetupError`."""
        return Toolchain()

    async def attach(self, session: Session) -> None:
        """Write the entry's `files` and the harness's settings into the box."""
        self.session = session
        asked = [name for name in session.sampling.__slots__ if getattr(session.sampling, name) is not None]
        self.ignored = [name for name in asked if not self.applies(name)]
        files = {place: read_file(source) for place, source in self.given_files.items()}
        removed: list[str] = []
        if session.carry and self.skills and self.info.has_skills:
            skills = [skill.shortened() if self.drops_long_skills else skill for skill in self.skills]
            files, removed = await carry_skills(session.box, session.cwd, skills, files, self.info.skill_folders)
        if session.carry and self.info.has_mcp_servers:
            files |= self._carry_servers()
        if self.carried_servers:
            names = [server.name for server in self.mcp_servers]
            files = await without_replaced_servers(session.box, session.cwd, names) | files
        settings = dict(self.get_settings())
        if self.system_prompt_file and (prompt := self.sampled("system_prompt")):
            settings[self.system_prompt_file] = prompt
        for place, ours in settings.items():
            merged = combine(self.team_settings.get(place), ours)
            text = ours if isinstance(ours, str) else json.dumps(merged, indent=2, ensure_ascii=False, default=str)
            files[place] = File(text.encode(errors="replace"))
        files = await through_links(session.box, session.cwd, files)
        self.placed = sorted({*self.placed, *removed, *(place for place in files if not place.startswith("~/"))})
        if removed:
            await session.box.write(dict.fromkeys(map(self._locate, removed)))
        await session.box.write({self._locate(place): file for place, file in files.items()})

    def _carry_servers(self) -> dict[str, File]:
        """Sets `carried_servers`. Gives their launchers, and the MCP files without them, so that none starts twice."""
        session, files = self.session, {}
        for place in filter(is_mcp_file, self.given_files):
            rest = without_servers(self.given_files[place])
            files[place] = File(json.dumps(rest).encode())
            if place in self.team_settings:
                self.team_settings[place] = rest
        self.carried_servers = []
        for server in self.mcp_servers:
            name = f"{server.name}-2" if server.name in session.mcp_servers else server.name
            own = server.other_settings if server.place in self.mcp_files else {}
            if server.command:
                place = launcher_place(server)
                files[place] = launcher(server, session.box.path(session.cwd), {**session.env, **self.harness.env})
                self.carried_servers.append(McpServer(name, server.place, self.path(place), other_settings=own))
            elif session.network_open and not self.cannot_take(server):
                self.carried_servers.append(replace(server, name=name, other_settings=own))
        return files

    def cannot_take(self, server: McpServer) -> str | None:
        """Why this harness is not given that server, even with `network: open`."""
        shown = self.info.display_name
        if not self.info.has_mcp_servers:
            return f"{shown} has no MCP servers, so {server.name} is not started."
        if server.sse and not self.speaks_sse:
            return f"{shown} does not speak SSE, so it lacks the MCP server {server.name}. Give its `http` address."
        return None

    async def server_failure(self, server: McpServer) -> str | None:
        """After a prompt, while the box is open: why one of `mcp_servers` did not start, if that is known.

        It may quote a secret of the entry's.
        """
        if reason := self.cannot_take(server):
            return reason
        if server.url and not self.session.network_open:
            return f"It {NEEDS_NETWORK}"
        if server.command and self.session.carry:
            return await read_failure(self.session.box, self.path(launcher_place(server)))
        return complaint_about(server, self._last_stderr)

    async def unknown_model(self) -> str | None:
        """Once attached: what follows from it, if the harness does not know the model. `doctor` asks."""
        return None

    def not_known(self, consequence: str) -> str:
        """The sentence for `unknown_model`."""
        return f"{self.info.display_name} {self.version} does not know {self.model.name}, so {consequence}."

    def given_facts(self, what: str) -> str:
        """A consequence for `not_known`: that the adapter has passed on `facts`."""
        source = "that its vendor documents" if facts_of(self.model.name) else "of the newest that we know of its kind"
        return f"it is given the {what} {source}"

    async def run(self, task_prompt: str, timeout: float | None = None) -> AdapterResult:
        """Give the harness a prompt, and wait until it ends its turn. A second call continues the conversation."""
        done = await self.launch(self.get_command(), task_prompt, timeout)
        return result_of(done, error=exit_error(done) if done.exit_code else None, final_message=done.stdout.strip())

    async def cleanup(self) -> None:
        """Release what the adapter holds outside the box. The runner ends the box and its processes."""

    def get_command(self) -> list[str]:
        """The command line. The prompt comes on stdin."""
        raise NotImplementedError

    def get_env(self) -> dict[str, str]:
        """The variables that point the harness at the gateway."""
        if self.api is None:
            return {}
        url, suffix, key = SDK_VARIABLES[self.api]
        return {url: self.session.base_url + suffix, key: self.session.token}

    def get_settings(self) -> dict[str, dict[str, Any] | str]:
        """Files to write, by place. A mapping is combined with the team's file of that place, and saved as JSON."""
        return {}

    def server_settings(self, url_key: str = "url", **defaults: Any) -> dict[str, dict[str, Any]]:
        """`carried_servers` as most harnesses want them under `mcpServers`. A server's own settings hold."""
        entries = {}
        for server in self.carried_servers:
            kind, key = ("sse", "url") if server.sse else ("http", url_key)
            remote = {"type": kind, key: server.url, "headers": dict(server.headers)}
            local = {"type": "stdio", "command": server.command, "args": []}
            entries[server.name] = defaults | server.other_settings | (remote if server.url else local)
        return entries

    def as_defaults(self, place: str, settings: dict[str, Any]) -> dict[str, Any]:
        """For `get_settings`: settings that give way to those in the team's file of that place."""
        merged: dict[str, Any] = combine(settings, self.team_settings.get(place, {}))
        return merged

    def team_sets(self, file_name: str, *keys: str) -> bool:
        """Whether a file of the entry's with this name mentions one of the keys, so that ours should be left out."""
        texts = [source.read_bytes() for place, source in self.given_files.items() if place.endswith(file_name)]
        return any(key.encode() in text for text in texts for key in keys)

    def applies(self, setting: str) -> bool:
        """Whether this harness and model take the model's "effort", or the named field of `Sampling`."""
        return False

    @property
    def thinks_unasked(self) -> bool:
        """Whether the harness turns the model's thinking on when it is given no effort."""
        return False

    def sampled(self, setting: str) -> Any:
        """That field's value, or None if it is unset or ignored."""
        return None if setting in self.ignored else getattr(self.session.sampling, setting)

    def path(self, place: str) -> str:
        """The path under which the harness sees a place such as `~/.config`."""
        return self.session.box.path(self._locate(place))

    def system_prompt_path(self) -> str | None:
        return self.path(self.system_prompt_file) if self.system_prompt_file and self.sampled("system_prompt") else None

    async def launch(
        self, argv: list[str], stdin: str, timeout: float | None, on_line: Callable[[bytes], None] | None = None
    ) -> Completed:
        session = self.session
        env = {**session.env, **self.get_env(), **self.harness.env}
        argv = [str(argument) for argument in argv]  # A container could not unpickle an enum of ours.
        path = (*session.path, *session.toolchain.path)
        done = await session.box.run(
            Command(argv, session.cwd, env, path, stdin.encode(errors="replace"), timeout, on_line)
        )
        self._last_stderr = done.stderr
        return done

    def _read_options(self) -> Spec:
        """An unknown option is refused. If it were dropped, two arms that differ only by it would be the same."""
        where, known = f"harness {self.harness.name}: config", self.known_options(self.harness.config)
        for key in self.harness.config:
            if key not in known and fold(key) not in ignored_options(self.harness.adapter):
                hint = nearest(key, self.Options.model_fields)
                raise InputError(
                    f"{where}: {self.info.display_name} has no option {key!r}. {hint} "
                    "Correct or remove the key. The harness's own settings go in `files` or `env`."
                )
        return self.Options.parse(known, where)

    def _locate(self, place: str) -> str:
        return HOME + place[1:] if place.startswith("~/") else f"{self.session.cwd}/{place}"


def result_of(done: Completed, **findings: Any) -> AdapterResult:
    milliseconds, findings = done.seconds * 1000, {"out_of_disk": done.out_of_disk, **findings}
    return AdapterResult(
        done.exit_code, done.stdout, done.stderr, done.timed_out, milliseconds, done.out_of_memory, **findings
    )


def as_text(prompt: str) -> str:
    """Keep a harness from running a prompt that starts with / or ! as one of its own commands."""
    return f"Task: {prompt}" if prompt.lstrip().startswith(("/", "!")) else prompt


def exit_error(done: Completed) -> str:
    """For a harness that ended early, and gave no reason in its events."""
    stderr = done.stderr.strip()[-1000:]
    return f"ended with exit code {done.exit_code}" + (f": {stderr}" if stderr else "")
