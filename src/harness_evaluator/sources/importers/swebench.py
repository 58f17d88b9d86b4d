"""SWE-bench instances, from JSON, JSONL or Parquet."""

import codecs
import json
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from harness_evaluator.config.base import Document, Id
from harness_evaluator.config.task import AGENT_TIMEOUT_SECONDS
from harness_evaluator.diffs import written_paths
from harness_evaluator.errors import InputError
from harness_evaluator.sources.importers import ImportEntry, TaskDraft, make_task

TIMEOUT_SECONDS = 1800
MAX_JSON_BYTES = 2**30
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".parquet")
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_CONDA = "/opt/miniconda3/envs/testbed"
_PYTHON_PARSER = re.compile(
    r"pytest|django|sympy|matplotlib|seaborn|astro(id|py)|flask|marshmallow|pvlib|pyvista|sqlfluff|xarray|pydicom"
    r"|requests|pylint|scikit|sphinx"
)
_TEST_OUTPUT = re.compile(r">>>>> Start Test Output.*\n((?s:.*?))^.*>>>>> End Test Output", re.MULTILINE)
_PROGRESS_MARK = re.compile(r"\[ *\d*%?\]?")
_DIFFICULTIES = {"<15 min fix": "easy", "1-4 hours": "hard", ">4 hours": "hard"}


def _listed(tests: object) -> object:
    try:
        return json.loads(tests) if isinstance(tests, str) else tests
    except (ValueError, RecursionError):
        raise ValueError("expected a list of tests, or one written as JSON.") from None


Tests = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class Instance(Document):
    instance_id: Id
    repo: Annotated[str, Field(pattern=r"^[\w.-]+/[\w.-]+$")]
    base_commit: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{7,64}$")]
    problem_statement: Annotated[str, Field(pattern=r"\S")]
    test_patch: str
    patch: str = ""
    fail_to_pass: Tests
    pass_to_pass: Tests
    image: str = ""
    image_name: str = ""
    docker_image: str = ""
    eval_script: str = ""
    log_parser: str = ""
    eval_type: str = ""
    version: str = ""
    difficulty: Any = None


@dataclass(frozen=True, slots=True)
class InstanceSetup:
    """What the user gives in place of the official image."""

    script: str | None = None
    repo_url: str | None = None
    image: str | None = None
    test_command: str | None = None


def entries(source: Path, setup: InstanceSetup) -> Iterator[ImportEntry]:
    for place, row in _read_rows(source):
        name = str(row.get("instance_id") or "") if isinstance(row, dict) else ""
        yield ImportEntry(f"{place} ({name:.128})" if name else place, name, partial(_draft, row, setup))


def _draft(fields: object, setup: InstanceSetup) -> TaskDraft:
    if isinstance(fields, InputError):
        raise fields
    if not isinstance(fields, dict):
        raise InputError("malformed: expected an object with the fields of an instance.")
    row = Instance.parse(fields, "malformed")
    if row.eval_type not in ("", "pass_and_fail"):
        raise InputError(f"not supported: eval_type {row.eval_type}.")
    if row.log_parser and not _PYTHON_PARSER.search(row.log_parser):
        raise InputError(f"not supported: log_parser {row.log_parser}. Only Python projects can be imported.")
    failing, passing = (
        [t for t in tests if not _PROGRESS_MARK.fullmatch(t)] for tests in (row.fail_to_pass, row.pass_to_pass)
    )
    if not failing:
        raise InputError("FAIL_TO_PASS is empty, so any change would resolve it.")
    env, command = _test_command(row, [*failing, *passing], setup.test_command)
    if setup.script:
        place: dict[str, object] = {"repo_url": setup.repo_url or f"https://github.com/{row.repo}"}
        place |= {"repo_commit": row.base_commit, "setup_script": setup.script, "docker_image": setup.image}
    else:
        place = {"docker_image": _official_image(row), "repo_dir": "/testbed", "path": [f"{_CONDA}/bin"]}
        env = {"CONDA_PREFIX": _CONDA, **env}
    task = make_task(
        id=row.instance_id,
        name=row.problem_statement.strip().splitlines()[0][:100],
        difficulty=_DIFFICULTIES.get(str(row.difficulty)),
        task_prompt=row.problem_statement.replace("\r\n", "\n"),
        **place,
        env=env,
        test_command=command,
        test_patch=row.test_patch or None,
        solution_patch=row.patch or None,
        fail_to_pass=failing,
        pass_to_pass=passing,
        scoring="swebench",
        timeout_seconds=TIMEOUT_SECONDS,
        agent_timeout_seconds=AGENT_TIMEOUT_SECONDS,
        metadata={"source": "SWE-bench", "language": "python", "repo": row.repo, "version": row.version},
    )
    return TaskDraft(task)


def _official_image(row: Instance) -> str:
    usual = f"swebench/sweb.eval.x86_64.{row.instance_id.lower().replace('__', '_1776_')}:latest"
    return row.image or row.image_name or row.docker_image or usual


def _test_command(row: Instance, tests: Sequence[str], given: str | None) -> tuple[dict[str, str], str]:
    """The variables and the command: the user's, or else the row's own, or else the one that its project uses."""
    patched = [path for path in written_paths(row.test_patch) if path.endswith(".py")]
    files = list(dict.fromkeys(test.partition("::")[0] for test in tests if "::" in test)) or patched
    if given:
        return {}, given.replace("{tests}", shlex.join(files))
    # tox would hide the results of single tests, and only ever runs pytest here.
    if (found := _TEST_OUTPUT.search(row.eval_script)) and not found[1].lstrip().startswith("tox "):
        return {}, shlex.join(["bash", "-c", found[1].strip()])
    if row.repo == "django/django":
        modules = [path.removeprefix("tests/").removesuffix(".py").replace("/", ".") for path in patched]
        modules = modules or sorted({m[1] for test in tests if (m := re.fullmatch(r"\w+ \((\w+)\.[\w.]+\)", test))})
        runner = "python tests/runtests.py --verbosity 2 --settings=test_sqlite --parallel 1"
        return {}, f"{runner} {shlex.join(modules)}"
    if row.repo == "sympy/sympy":
        quiet = {"PYTHONWARNINGS": "ignore::UserWarning,ignore::SyntaxWarning"}
        return quiet, f"python bin/test -C --verbose {shlex.join(files)}"
    if not any(file.endswith((".py", ".rst", ".txt")) for file in files):
        raise InputError("its tests are not pytest's. For another Python runner, give --test-command.")
    return {}, f"python -m pytest -rA {shlex.join(files)}"


def _read_rows(source: Path) -> Iterator[tuple[str, Any]]:
    """Each row with its place, from a file or a folder of them. A line that is not JSON comes as an `InputError`."""
    files = sorted(f for f in source.rglob("*") if f.suffix.lower() in _SUFFIXES) if source.is_dir() else [source]
    for file in files:
        yield from _parquet_rows(file) if file.suffix.lower() == ".parquet" else _json_rows(file)


def _json_rows(file: Path) -> Iterator[tuple[str, Any]]:
    if file.stat().st_size > MAX_JSON_BYTES:
        raise InputError(f"{file}: is larger than {MAX_JSON_BYTES >> 30} GB. Split it, or use Parquet.")
    content = file.read_bytes().removeprefix(codecs.BOM_UTF8)
    whole = _parse(content)
    if not isinstance(whole, InputError):
        rows = whole if isinstance(whole, list) else [whole]
        yield from ((f"{file.name}, row {number}", row) for number, row in enumerate(rows, 1))
    elif content.lstrip().startswith(b"[") and file.suffix.lower() == ".json":
        raise InputError(f"{file}: {whole} Fix it, or download it again.")
    else:
        lines = enumerate(content.split(b"\n"), 1)
        yield from ((f"{file.name}, line {number}", _parse(line)) for number, line in lines if line.strip())


def _parse(content: bytes) -> Any:
    try:
        value = json.loads(content.decode())
        if _SURROGATE.search(content):  # json accepts half of a surrogate pair, which could never be written or sent
            json.dumps(value, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        return InputError(f"not valid JSON: {error}.")
    return value


def _parquet_rows(file: Path) -> Iterator[tuple[str, Any]]:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise InputError(
            f"{file}: Parquet needs the `parquet` extra. In the checkout: pip install '.[parquet]'"
        ) from None
    try:
        rows = (row for batch in parquet.ParquetFile(file).iter_batches(100) for row in batch.to_pylist())
        yield from ((f"{file.name}, row {number}", row) for number, row in enumerate(rows, 1))
    except ArrowException as error:
        raise InputError(f"{file}: is not a Parquet file: {error}") from None
