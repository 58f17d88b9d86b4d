"""The MCP servers that a `.mcp.json` describes, in the dialects of Claude Code, Cursor and VS Code."""

import json
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from harness_evaluator.adapters.files import DOT_FOLDER, Files, file_label, read_as_text
from harness_evaluator.config.files import parse_json
from harness_evaluator.config.run import is_secret
from harness_evaluator.errors import InputError, nearest
from harness_evaluator.masking import SHORTEST_SECRET
from harness_evaluator.sandbox.base import File
from harness_evaluator.wire.fields import Json, mapping

BOX_VARIABLES = {
    **dict.fromkeys(("HOME", "userHome"), "HOME"),
    **dict.fromkeys(("PWD", "workspaceFolder", "CLAUDE_PROJECT_DIR"), "PWD"),
    "PATH": "PATH",
}
"""Those that only the box can fill in, each with the name that it has there."""
_PLACE = re.compile(rf"(?:~/)?\.mcp\.json|{DOT_FOLDER}/\.?mcp\.json|~/\.copilot/mcp-config\.json", re.IGNORECASE)
_LISTS = ("mcpServers", "servers")
_URL_KEYS = ("url", "httpUrl", "serverUrl")
_OWN_KEYS = {"type", "command", "args", "env", "cwd", "headers", *_URL_KEYS}
SERVER_VARIABLE = re.compile(r"\$\{(?:env:)?(?P<name>[^}]*?)(?::-(?P<default>[^}]*))?\}|\$(?P<bare>HOME)\b")
_TILDE = re.compile(r"(?:^|(?<==))~(?=/|$)")
_STRING = r'("(?:[^"\\\n]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")


@dataclass(frozen=True, slots=True)
class McpServer:
    """It has a `command` or a `url`. The entry's variables are filled in, so most members may hold a secret.

    `${HOME}`, `${PWD}` (the repository) and `${PATH}` are left for the box.
    """

    name: str
    """Of letters, digits, `-` and `_`, since Codex takes no others."""
    place: str
    """The file that describes it."""
    command: str = field(default="", repr=False)
    args: tuple[str, ...] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str = field(default="", repr=False)
    url: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    sse: bool = False
    """The `url` speaks the older transport, and not streamable HTTP."""
    other_settings: Json = field(default_factory=dict, repr=False, compare=False)
    """Such as `timeout`. They mean something only to a harness that reads this file itself."""


def is_mcp_file(place: str) -> bool:
    return bool(_PLACE.fullmatch(place))


def find_mcp_servers(files: Files, env: Mapping[str, str], *, strict: bool = True) -> tuple[McpServer, ...]:
    """By name. Raises `InputError` for one that cannot be used. Unless `strict`, what can be read is taken as it is."""
    found: dict[str, McpServer] = {}
    for place in sorted(filter(is_mcp_file, files)):
        try:
            for key, name, entry in _entries(read_as_text(files[place])):
                server = _ServerReader(key, entry, env, strict).read(name, place)
                earlier = found.setdefault(spelled(server.name), server)
                if strict and replace(server, place=earlier.place) != earlier:
                    problem = f"{earlier.place} has another server named {earlier.name!r}"
                    raise InputError(f"{key}: {problem}. Rename one, or leave it out.")
        except InputError as error:
            if strict:
                raise InputError(f"{file_label(place, files[place])}: {error}") from None
    return tuple(found[name] for name in sorted(found))


def without_servers(source: Path | File, names: Collection[str] | None = None) -> Json:
    """What an MCP file holds besides the servers of these names, or besides any server."""
    document = mapping(parse_json(without_comments(read_as_text(source))))

    def stays(name: str) -> bool:
        return names is not None and spelled(name) not in map(spelled, names)

    rest = {key: value for key, value in document.items() if stays(key) or not _is_server(value)}
    for key in rest.keys() & _LISTS:
        rest[key] = {name: entry for name, entry in mapping(rest[key]).items() if stays(name)}
    return rest


def spelled(name: str) -> str:
    """A server's name as the strictest harness writes it. Two that are spelled alike cannot be told apart."""
    return re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")


def _entries(text: str) -> Iterator[tuple[str, str, Json]]:
    """The key, name and settings of each server that is not turned off."""
    document = parse_json(without_comments(text))
    if not isinstance(document, dict):
        raise InputError('should hold {"mcpServers": {"NAME": {"command": ...}}}.')
    lists = {f"{key}.": document[key] for key in _LISTS if key in document}
    if not lists:  # A plugin's file has its servers at the top. A harness's own may hold only other settings.
        lists = {"": {name: entry for name, entry in document.items() if _is_server(entry)}}
        for key, value in document.items():
            if isinstance(value, dict) and any(map(_is_server, value.values())):
                raise InputError(f"{key}: servers go under the key mcpServers. Rename it.")
    for prefix, servers in lists.items():
        if not isinstance(servers, dict) or not all(isinstance(entry, dict) for entry in servers.values()):
            raise InputError(f'{prefix[:-1]}: should map each name to a server, as in {{"NAME": {{"command": ...}}}}.')
        for name, entry in servers.items():
            if entry.get("disabled") is not True and entry.get("enabled") is not False:
                yield prefix + name, name, entry


def _is_server(entry: Any) -> bool:
    return isinstance(entry, dict) and any(isinstance(entry.get(key), str | list) for key in ("command", *_URL_KEYS))


def without_comments(text: str) -> str:
    """VS Code allows comments, and a comma after a last entry. Lines keep their numbers."""
    for pattern in (_COMMENT, _LAST_COMMA):
        text = pattern.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    return text


@dataclass(frozen=True, slots=True)
class _ServerReader:
    key: str
    entry: Json
    variables: Mapping[str, str]
    strict: bool

    def read(self, typed_name: str, place: str) -> McpServer:
        name = re.sub(r"[^\w-]+", "-", typed_name, flags=re.ASCII).strip("-")
        if not name:
            raise InputError(f"{self.key}: give the server a name of letters, digits and hyphens.")
        url_key = next((key for key in _URL_KEYS if self.entry.get(key)), None)
        if bool(url_key) == bool(self.entry.get("command")):
            problem = "has both a command and a url" if url_key else "has no command or url"
            raise InputError(f"{self.key}: {problem}. Give it one of them.")
        server = McpServer(name, place, other_settings={key: self.entry[key] for key in self.entry.keys() - _OWN_KEYS})
        if url_key:
            url, is_sse = self._text(url_key, self.entry[url_key]), str(self.entry.get("type")).lower() == "sse"
            if self.strict and not url.lower().startswith(("http://", "https://")):
                raise InputError(f"{self.key}.{url_key}: should start with https:// or http://.")
            return replace(server, url=url, headers=self._mapping("headers"), sse=is_sse)
        if self.strict and self.entry.get("envFile"):
            raise InputError(f"{self.key}.envFile: is not read. Name the variables in `env`.")
        command, *args = self._command_line()
        cwd = self._text("cwd", self.entry.get("cwd") or "")
        return replace(server, command=command, args=tuple(args), env=self._mapping("env"), cwd=cwd)

    def _command_line(self) -> list[str]:
        """With no `args`, the command may be a whole line."""
        command, args = self.entry["command"], self.entry.get("args") or []
        if not isinstance(args, list):
            raise InputError(f'{self.key}.args: should be a list, such as ["server.py", "--quiet"].')
        try:
            words = shlex.split(command) if isinstance(command, str) and not args and "${" not in command else command
        except ValueError as error:
            raise InputError(f"{self.key}.command: {error}. Put its arguments in `args`.") from None
        line = [self._text("command", word) for word in (words if isinstance(words, list) else [words])]
        if not (line and line[0].strip()):
            raise InputError(f"{self.key}.command: is empty. Name the program that starts the server.")
        return line + [self._text("args", word) for word in args]

    def _mapping(self, key: str) -> dict[str, str]:
        members = self.entry.get(key) or {}
        if not isinstance(members, dict):
            raise InputError(f'{self.key}.{key}: should map names to values, as in {{"NAME": "value"}}.')
        for name, value in members.items():
            if not name or "=" in name or "\0" in name:
                raise InputError(f"{self.key}.{key}: {name!r} cannot be a name. Correct it.")
            if self.strict and _is_written_secret(name, value):
                remedy = "Write ${NAME} here and set NAME in the entry's `env`, whose secrets are masked in results."
                raise InputError(f"{self.key}.{key}.{name}: looks like a secret. {remedy}")
        return {name: self._text(f"{key}.{name}", value) for name, value in members.items() if value is not None}

    def _text(self, key: str, value: Any) -> str:
        text = json.dumps(value) if isinstance(value, bool | int | float) else value
        if not isinstance(text, str) or "\0" in text:
            raise InputError(f"{self.key}.{key}: should be plain text. Correct it.")
        return _TILDE.sub("${HOME}", SERVER_VARIABLE.sub(lambda found: self._value(key, found), text))

    def _value(self, key: str, found: re.Match[str]) -> str:
        name, default = found["name"] or found["bare"] or "", found["default"]
        if name in self.variables and (self.variables[name] or default is None):
            return self.variables[name]
        if name in BOX_VARIABLES:
            return f"${{{BOX_VARIABLES[name]}}}"
        if default is not None or not self.strict:
            return default or ""
        if name.startswith("input:"):
            problem = f"nobody is there to answer {found[0]}. Write ${{NAME}}, and set NAME in the entry's `env`."
        else:
            hint = f" {nearest(name, self.variables)}" if self.variables else ""
            problem = f"{found[0]} is not set.{hint} Set it in the entry's `env`, or write ${{{name}:-default}}."
        raise InputError(f"{self.key}.{key}: {problem}")


def _is_written_secret(name: str, value: Any) -> bool:
    """A path is none, such as that of a key file."""
    is_literal = isinstance(value, str) and not SERVER_VARIABLE.search(value) and not value.startswith(("/", "~", "."))
    return is_literal and len(value) >= SHORTEST_SECRET and is_secret(name, value)
