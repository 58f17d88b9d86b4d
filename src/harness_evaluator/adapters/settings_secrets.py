"""Finds what may be a secret in the settings that an entry gives. An agent can read them, and so print them."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

from harness_evaluator.adapters.files import DOT_FOLDER, Files, read_as_text
from harness_evaluator.adapters.mcp_servers import SERVER_VARIABLE, is_mcp_file, without_comments
from harness_evaluator.config import HarnessSpec
from harness_evaluator.errors import InputError

_SETTINGS_FILE = re.compile(rf"(?:{DOT_FOLDER}/|~/)?[^/]+\.(?:jsonc?|toml)", re.IGNORECASE)
_ENV_FILE = re.compile(r"(?:.*/)?\.env(?:\.\w+)?")
_ASSIGNMENT = re.compile(r"""^(?:export +)?(\w+) *= *["']?([^\r\n"']*)""", re.MULTILINE)
_MAY_HOLD_SECRETS = re.compile(
    r"(?:mcp(?:_?servers)?|env)(?:\.|$)|.*(?:headers|api_?key|token|secret|password)$", re.IGNORECASE
)
_VALUE = r"""["']?(?:(?:bearer|basic|token) +)?([^\s&;"']{1,4096})"""
_NAMED_VALUES = (
    re.compile(rf"(?<![\w/.-])([\w-]+)(?=(?:=|: ?){_VALUE})", re.IGNORECASE),  # ?token=VALUE, X-Key: VALUE
    re.compile(rf"(?<!\S)(-[\w-]+)(?= +{_VALUE})", re.IGNORECASE),  # --token VALUE, inside a line
)
_UUID_IN_PATH = re.compile(r"(?<=/)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_REVISION = re.compile(r"[@#](?:sha256[:=])?[0-9a-f]{40,64}\b")
"""A pinned commit or image looks random, and is public."""
_WORD_OF_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PATH_FLAG_OR_VARIABLE = re.compile(r"(?:/|~/|\.\.?/|--|\$\{|\{env:|\{file:)\S*|\$[A-Z_]+")


def settings_values(harness: HarnessSpec, files: Files) -> tuple[tuple[str, str], ...]:
    """Each value that may be a secret, after the word that names it. `secrets_of` judges these as it does `env`.

    Only a name's last word counts, since `--token-file` and `authType` name no secret. A variable's name counts whole.
    """
    found = set()
    for settings in _given_settings(harness, files):
        for name, typed in _texts("", settings):
            # A default can be read in the file even where the variable is set.
            for text in {_filled(typed, harness.env), _filled(typed, {}), unquote(typed)}:
                for key, value in _with_inner_values(name, _REVISION.sub("", text)):
                    if value and not _PATH_FLAG_OR_VARIABLE.fullmatch(value):
                        found.add((key if key.isupper() else _last_word(key), value))
    return tuple(sorted(found))


def _given_settings(harness: HarnessSpec, files: Files) -> Iterator[Any]:
    """From an MCP file, a harness's own settings file, a `.env`, or an option such as `config_overrides`."""
    for place in filter(_ENV_FILE.fullmatch, files):
        with suppress(InputError, ValueError):
            yield dict(_ASSIGNMENT.findall(read_as_text(files[place])))
    yield from _parts_with_secrets(harness.config)
    for place in filter(_SETTINGS_FILE.fullmatch, files):
        with suppress(InputError, ValueError, RecursionError):  # No harness could read such a file.
            text = read_as_text(files[place])
            document = tomllib.loads(text) if place.lower().endswith(".toml") else json.loads(without_comments(text))
            yield from [document] if is_mcp_file(place) else _parts_with_secrets(document)


def _parts_with_secrets(settings: Any) -> Iterator[Any]:
    for key, value in settings.items() if isinstance(settings, dict) else ():
        yield from [{key: value}] if _MAY_HOLD_SECRETS.match(str(key)) else _parts_with_secrets(value)


def _texts(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Each with its key, or in a list with the flag before it."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _texts(str(key), member)
    elif isinstance(value, list):
        for before, item in pairwise(["", *value]):
            is_flag = isinstance(before, str) and before.startswith("-") and "=" not in before
            yield from _texts(before if is_flag else "", item)
    elif isinstance(value, str):
        yield name, value


def _with_inner_values(name: str, text: str) -> Iterator[tuple[str, str]]:
    yield name, text
    for pattern in _NAMED_VALUES:
        yield from pattern.findall(text)
    if "://" in text:  # Hosted servers often have the key as a part of the address.
        yield from (("key", found) for found in _UUID_IN_PATH.findall(text))


def _filled(text: str, env: Mapping[str, str]) -> str:
    return SERVER_VARIABLE.sub(lambda found: env.get(found["name"]) or found["default"] or found[0], text)


def _last_word(name: str) -> str:
    return str(["", *_WORD_OF_NAME.findall(name)][-1])
