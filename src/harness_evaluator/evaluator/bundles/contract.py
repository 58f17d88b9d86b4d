"""The public output contract: which files a submission needs, and what they must hold."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import model_validator

from harness_evaluator.config.base import Document
from harness_evaluator.config.files import read_json
from harness_evaluator.errors import InputError, SetupError
from harness_evaluator.evaluator.bundles.arrays import Array, Rules, check_arrays
from harness_evaluator.evaluator.bundles.copies import Copied
from harness_evaluator.evaluator.bundles.records import Code, ContractCheck, Issue
from harness_evaluator.tasks.bundles.stage import BundleEnvironment
from harness_evaluator.tasks.folders import within

DEFAULT_TEMPLATE = "outputs/{case_id}.npz"
D = TypeVar("D", bound=Document)


class Case(Document):
    id: str | None = None
    input_dir: str | None = None
    params: Any = None
    expected_output: str | None = None


class Cases(Document):
    cases: tuple[Case, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _read_list(cls, data: Any) -> Any:
        return {"cases": data} if isinstance(data, list) else data


class Template(Document):
    path_template: str | None = None


class Schema(Template):
    submission: Template = Template()
    format: Any = None
    arrays: tuple[Array, ...] = ()
    validation: Rules = Rules()


@dataclass(frozen=True, slots=True)
class Contract:
    schema: Schema
    cases: tuple[Case, ...]
    """Each with its id and its output filled in."""

    @classmethod
    def of(cls, stage: BundleEnvironment) -> Self:
        """Raises `SetupError` for a contract that no agent could meet."""
        points = stage.bundle.manifest.entrypoints
        schema = _read(stage, Schema, points.output_schema, Code.SCHEMA_READ_FAILED)
        template = schema.submission.path_template or schema.path_template or DEFAULT_TEMPLATE
        cases = []
        for index, case in enumerate(_read(stage, Cases, points.cases, Code.CASES_READ_FAILED).cases):
            name = case.id or f"case_{index:03}"
            output = _normalise(case.expected_output or template.replace("{case_id}", name), "")
            if not output.startswith("outputs/"):
                raise SetupError(f"{points.cases}: the output of {name} would be {output}. Put it under outputs/.")
            cases.append(case.model_copy(update={"id": name, "expected_output": output}))
        return cls(schema, tuple(cases))

    def check(self, outputs: Path, copied: Copied, named: Sequence[str], run_folder: str) -> ContractCheck:
        """Hold a copy of `outputs/` to the contract. `run_folder` is what the agent calls its own."""
        asked = (*named, *(case.expected_output or "" for case in self.cases))
        files = tuple(dict.fromkeys(_normalise(name, run_folder) for name in asked))
        if copied.excess:
            return ContractCheck(files, (Issue(Code.VALIDATOR_RUNTIME_FAILED, f"outputs/ has {copied.excess}."),))
        return ContractCheck(files, tuple(issue for name in files for issue in self._check_file(outputs, copied, name)))

    def _check_file(self, outputs: Path, copied: Copied, name: str) -> Iterator[Issue]:
        inner, as_npz = name.removeprefix("outputs/"), any(array.required for array in self.schema.arrays)
        if inner == name:
            yield Issue(Code.PATH_OUTSIDE_OUTPUTS, f"{name} is not inside outputs/.", name)
        elif within(inner, copied.links):
            yield Issue(Code.PATH_OUTSIDE_OUTPUTS, f"{name} is reached by a link. Write the file itself.", name)
        elif inner not in copied.files and (as_npz or inner not in copied.folders):
            yield Issue(Code.MISSING_OUTPUT_FILE, f"{name} does not exist, or is not a regular file.", name)
        elif as_npz:
            yield from check_arrays(outputs / inner, name, self.schema.arrays, self.schema.validation)


def _read(stage: BundleEnvironment, kind: type[D], name: str, code: Code) -> D:
    try:
        return kind.parse(read_json(file), file) if (file := stage.contents.files.get(name)) else kind()
    except InputError as error:
        raise SetupError(f"{code}: {error}") from None


def _normalise(name: str, run_folder: str) -> str:
    path = posixpath.normpath(name.replace("\\", "/"))
    return path.removeprefix(f"{run_folder}/") if run_folder else path
