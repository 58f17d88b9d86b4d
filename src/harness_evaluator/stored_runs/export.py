"""One run as one file. The file is a results database, so later releases migrate it as they do any other."""

from dataclasses import replace
from pathlib import Path

import msgspec

from harness_evaluator.agent.prompting import CRASHED, DID_NOT_START
from harness_evaluator.config.files import replacing
from harness_evaluator.errors import HarnessEvaluatorError, InputError
from harness_evaluator.records import Attempt, CellFindings, Finding
from harness_evaluator.stats.cell_analysis import VERSION, analyse_missing
from harness_evaluator.store import Store
from harness_evaluator.store.run_tables import change_attempts, copy_run
from harness_evaluator.stored_runs.incoming import scratch_copy

NO_EVIDENCE = "The evidence was left out when the run was exported without its conversations."
NO_OUTPUT = "what it printed was left out when the run was exported without its conversations."


def export_run(store: Store, name: str, path: Path, *, conversations: bool = True) -> None:
    """`store` should come from `Store.read`, so that a run that is under way is seen at one moment."""
    run = store.run(name).name
    if path.is_dir():
        raise InputError(f"{path}: is a folder. Name a file, such as {path / f'{run}.db'}.")
    if path.exists() and not _is_earlier_export(path, store, run):
        raise InputError(f"{path}: exists, and is not an earlier export of this run. Give another --output.")
    if not conversations:
        analyse_missing(store, run)  # Nobody can do that later.
    try:
        with replacing(path.resolve()) as draft, Store.open(draft, create=True) as exported:
            with exported.connection:
                copy_run(store.connection, exported.connection, run, captures=conversations)
            exported.analyses.add(run, store.analyses.remembered(run))
            if not conversations:
                with exported.connection:
                    change_attempts(exported.connection, run, _without_conversation)
                    exported.analyses.change_findings(run, VERSION, _without_evidence)
                exported.connection.execute("VACUUM")  # Or what was dropped would stay in the file's free pages.
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}. Give another --output.") from None


def _without_conversation(attempt: Attempt) -> Attempt:
    """Most harnesses print the whole conversation, and a phase's prompt may quote the phase before it."""
    phases = tuple(
        replace(phase, prompt="", final_message="", message=_without_output(phase.message)) for phase in attempt.phases
    )
    return replace(attempt, message=_without_output(attempt.message), phases=phases, stdout="", stderr="")


def _without_output(message: str) -> str:
    return next((opening + NO_OUTPUT for opening in (CRASHED, DID_NOT_START) if message.startswith(opening)), message)


def _without_evidence(packed: bytes) -> bytes:
    """A finding's evidence quotes the conversation, and points into it."""
    findings = msgspec.msgpack.decode(packed, type=CellFindings)
    found = tuple(Finding(each.kind, NO_EVIDENCE, each.tool) for each in findings.found)
    return msgspec.msgpack.encode(replace(findings, found=found))


def _is_earlier_export(path: Path, store: Store, run: str) -> bool:
    """Whether it holds only this run, and no call, conversation or attempt that the run lacks."""
    if not path.is_file() or path.samefile(store.path) or Path(f"{path.resolve()}-wal").exists():
        return False
    if not path.stat().st_size:
        return True
    try:
        with scratch_copy(path, path.resolve().parent) as earlier:
            if [(each.name, each.created_at) for each in earlier.runs()] != [(run, store.run(run).created_at)]:
                return False
            held = (
                "SELECT id FROM calls",
                "SELECT id FROM calls JOIN captures ON call_id = id",
                "SELECT cell_id, number FROM attempts",
            )
            return all(
                set(earlier.connection.execute(sql))
                <= set(store.connection.execute(f"{sql} WHERE run_name = ?", [run]))
                for sql in held
            )
    except HarnessEvaluatorError:
        return False
