"""Read a user's YAML file, within bounds."""

from pathlib import Path
from typing import Any

import yaml

from harness_evaluator.config.files import MAX_BYTES, not_text, read_bytes
from harness_evaluator.errors import InputError

MAX_DEPTH = 32
MAX_VALUES = 1_000_000


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"the key {key.value!r} is given twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _number_as_typed(loader: _Loader, node: yaml.ScalarNode) -> object:
    """Version 1.10 and commit 0123456 stay as typed. A field that wants a number converts the text."""
    try:
        number = (float if "." in node.value else int)(node.value)
    except ValueError:
        return node.value
    return number if str(number) == node.value else node.value


def _truth(loader: _Loader, node: yaml.ScalarNode) -> object:
    return loader.bool_values.get(str(node.value).lower(), node.value)


for _tag in ("int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _number_as_typed)
_Loader.add_constructor("tag:yaml.org,2002:bool", _truth)


def read_yaml(path: Path) -> Any:
    content = read_bytes(path)
    try:
        _check_growth(content, path)
        return yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{path}: {line}not valid YAML: {_explain(error, content)}") from None
    except yaml.YAMLError:
        raise not_text(path) from None


def _explain(error: yaml.MarkedYAMLError, content: bytes) -> str:
    """The parser often stops a line after the cause, and never names one that cannot be seen."""
    number = error.problem_mark.line if error.problem_mark else 0
    near = content.split(b"\n", number + 1)[max(number - 1, 0) : number + 1]
    if any(line.startswith(b"```") for line in near):
        return "it holds a Markdown code fence. Remove the ``` lines."
    if any("\N{NO-BREAK SPACE}".encode() in line for line in near):
        return "this line or the one before holds a no-break space. Type a plain space in its place."
    if "another document" in str(error.problem):
        return "a second document starts here. Remove the --- line, or split the file."
    if "given twice" in str(error.problem):
        return f"{error.problem}. Keep one."
    return f"{error.problem}. Indent with spaces, and put quotes around a value that holds * : # @ or `."


def _check_growth(content: bytes, path: Path) -> None:
    """Measure the document as it would be with every alias written out, before anything is built."""
    values = characters = 0
    anchored: dict[str | None, tuple[int, int]] = {}
    opened: list[tuple[str | None, int, int]] = []
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = (1, len(event.value))
            values, characters = values + 1, characters + len(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            anchored[event.anchor] = (MAX_VALUES, 0)  # an alias to an open collection never ends
            opened.append((event.anchor, values, characters))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = opened.pop()
            anchored[anchor] = (values - values_before, characters - characters_before)
        elif isinstance(event, yaml.AliasEvent):
            more_values, more_characters = anchored.get(event.anchor, (0, 0))
            values, characters = values + more_values, characters + more_characters
        if len(opened) > MAX_DEPTH:
            raise InputError(f"{path}: is nested more than {MAX_DEPTH} levels deep. Flatten it.")
        if values > MAX_VALUES or characters > MAX_BYTES:
            limit = f"{MAX_VALUES:,} values or {MAX_BYTES // 2**20} MB"
            raise InputError(f"{path}: grows past {limit} with its aliases written out. Use fewer aliases.")
