"""The practice exercises of an Exercism track, or of Aider's polyglot set."""

import json
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from harness_evaluator.config.task import AGENT_TIMEOUT_SECONDS
from harness_evaluator.errors import InputError
from harness_evaluator.sandbox import File
from harness_evaluator.sandbox.cache import digest
from harness_evaluator.sources.importers import FILES, ImportEntry, TaskDraft, make_task, read_text
from harness_evaluator.sources.library import slug
from harness_evaluator.tasks.diffs import make_diff
from harness_evaluator.tasks.folders import list_files, read_file
from harness_evaluator.tasks.trees import make_tree, write_files

_PRACTICE = "exercises/practice"
_PROMPT_FILES = ("introduction.md", "instructions.md", "instructions.append.md")
# They hold the answer, or discuss it.
_WITHHELD = (".meta/", ".docs/", ".approaches/", ".articles/", ".exercism/")
_LEVELS = {range(1, 4): "easy", range(4, 8): "medium", range(8, 11): "hard"}


@dataclass(frozen=True, slots=True)
class Language:
    name: str
    command: str
    enable_tests: Callable[[str], str] = str
    move_example: Callable[[str], str] = str
    """From .meta to the exercise's own folder."""


_LANGUAGES = {
    ".py": Language("python", "python -m pytest"),
    ".js": Language(
        "javascript",
        "bun test",
        partial(re.sub, r"\bx(test|it|describe)(?=\s*\(|\.each)", r"\1"),
        partial(re.sub, r"""((?:from |require\()['"])\.\./""", r"\1./"),
    ),
}


class ExerciseFiles(BaseModel):
    solution: list[str] = Field(min_length=1)
    test: list[str] = Field(min_length=1)
    example: list[str] = Field(min_length=1)


class ExerciseConfig(BaseModel):
    files: ExerciseFiles
    blurb: str = ""
    authors: list[str] = []
    source: str | None = None
    source_url: str | None = None


def entries(source: Path, *, show_tests: bool = False) -> Iterator[ImportEntry]:
    """`source` is one exercise, a folder of them, a track, or a folder of tracks."""
    if (source / ".meta").is_dir():
        folders = [source]
    else:
        homes = [home for pattern in (_PRACTICE, "practice", f"*/{_PRACTICE}") for home in sorted(source.glob(pattern))]
        homes = homes or ([source] if any(source.glob("*/.meta")) else [])
        folders = [folder for home in homes for folder in sorted(home.glob("[!.]*")) if folder.is_dir()]
    levels = {home: _levels(home) for home in {folder.resolve().parent for folder in folders}}
    for folder in folders:
        real = folder.resolve()
        yield ImportEntry(str(folder), real.name, partial(_draft, real, levels[real.parent].get(real.name), show_tests))


def _levels(home: Path) -> dict[str, str]:
    """A track rates its exercises from 1 to 10. The polyglot set has no ratings."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        rated = json.loads(read_text(home.parent.parent, "config.json"))["exercises"]["practice"]
        return {e["slug"]: level for e in rated for span, level in _LEVELS.items() if e["difficulty"] in span}
    return {}


def _draft(folder: Path, level: str | None, show_tests: bool) -> TaskDraft:
    config = _config(folder)
    paths, suffix = config.files, Path(config.files.test[0]).suffix
    if not (language := _LANGUAGES.get(suffix)):
        raise InputError(f"not supported: tests in {suffix} files. Python and JavaScript can be imported.")
    tests = {path: File(language.enable_tests(read_text(folder, path)).encode()) for path in paths.test}
    present = {path for path in list_files(folder) if not path.startswith(_WITHHELD)} - {*paths.example}
    if missing := [path for path in (*paths.test, *paths.solution) if path not in present]:
        raise InputError(f"it has no {missing[0]}.")
    if len(paths.example) != len(paths.solution):
        raise InputError(".meta/config.json: its examples do not pair up with the files to edit.")
    examples = (File(language.move_example(read_text(folder, path)).encode()) for path in paths.example)
    files = {path: read_file(folder, path) for path in sorted(present - tests.keys())} | (tests if show_tests else {})
    tree = make_tree(digest(files), partial(_fill, files))
    task_id = slug(f"{language.name}-{folder.name}")
    task = make_task(
        id=task_id,
        name=folder.name.replace("-", " ").capitalize(),
        difficulty=level,
        description=config.blurb,
        task_prompt=_prompt(folder, paths, language, show_tests),
        repo_url=f"{FILES}/{task_id}",
        test_command=f"{language.command} {shlex.join(paths.test)}",
        test_patch=make_diff(tree, tests) or None,
        solution_patch=make_diff(tree, dict(zip(paths.solution, examples, strict=True))) or None,
        expected_files=paths.solution,
        agent_timeout_seconds=AGENT_TIMEOUT_SECONDS,
        metadata={"source": "Exercism", "language": language.name, "credit": _credit(config)},
    )
    return TaskDraft(task, lambda target: write_files(target, files.items()))


def _fill(files: Mapping[str, File], folder: Path) -> list[str]:
    write_files(folder, files.items())
    return list(files)


def _config(folder: Path) -> ExerciseConfig:
    try:
        return ExerciseConfig.model_validate_json(read_text(folder, ".meta/config.json"))
    except ValidationError as error:
        problem = error.errors()[0]
        where = "".join(f"{part}: " for part in problem["loc"])
        raise InputError(f".meta/config.json: {where}{problem['msg']}.") from None


def _credit(config: ExerciseConfig) -> str:
    return "; ".join(filter(None, ("Exercism", ", ".join(config.authors), config.source, config.source_url)))


def _prompt(folder: Path, paths: ExerciseFiles, language: Language, show_tests: bool) -> str:
    names = [name for name in _PROMPT_FILES if name == "instructions.md" or (folder / ".docs" / name).exists()]
    parts = [read_text(folder, f".docs/{name}").strip() for name in names]
    tests = f"The tests in {', '.join(paths.test)}" if show_tests else "Hidden tests"
    note = (
        f"Write your solution in {', '.join(paths.solution)}. {tests} will be run with `{language.command}`. "
        "They use the names that are there now, so keep those. Use only the standard library."
    )
    return "\n\n".join([*parts, note]) + "\n"
