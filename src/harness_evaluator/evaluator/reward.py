"""Grading of a box's final state, by a script that writes a reward. It is how Harbor's tasks are graded."""

import json
import math
import re
from collections.abc import Mapping
from statistics import fmean

from harness_evaluator.records import TestResult, Verdict
from harness_evaluator.sandbox import Box, Command, Completed
from harness_evaluator.tasks.stateful import LOGS, TESTS, ContainerEnvironment, script_line
from harness_evaluator.testing.control import Breakdown, limit_reached
from harness_evaluator.testing.reports import MAX_REPORT_BYTES, TestStatus
from harness_evaluator.testing.scoring import ErrorClass, head_and_tail

NOT_CLEAN_ROOM = "Grading was not clean-room: the tests ran in the agent's own box, which it could have rigged."
NO_DOWNLOAD = "The tests could not download something, so this reward may say nothing about the work."

_RAN_OUT = "The tests {}."
_MAX_REWARD_BYTES = 2**16
_OFFLINE = re.compile(
    r"Could not resolve|(Temporary )?failure (in name resolution|resolving)|Network is unreachable|ENOTFOUND|EAI_AGAIN"
    r"|failed to lookup address|Name or service not known",
    re.IGNORECASE,
)


async def grade(box: Box, scene: ContainerEnvironment) -> Verdict:
    """Run the task's tests in the box, as the work left it. The script's exit code means nothing."""
    stale = dict.fromkeys(f"{LOGS}/verifier/{name}" for name in ("reward.json", "reward.txt", "ctrf.json"))
    await box.write(stale | {f"{TESTS}/{path}": file for path, file in scene.tests.items()})
    argv = ["sh", "-c", f"exec 2>&1; {script_line(f'{TESTS}/test.sh', scene.state.tests_env)}"]
    done = await box.run(Command(argv, scene.cwd, scene.task.env, scene.task.path, timeout=scene.state.timeout_seconds))
    if done.timed_out:
        return _verdict(done, 0, ErrorClass.TIMEOUT, f"The tests were stopped after {done.seconds:.0f} seconds.")
    rewards = await _rewards(box)
    if (limit := limit_reached(done)) and not (rewards and _success(rewards) == 1):
        return _verdict(done, 0, ErrorClass.CRASH, _RAN_OUT.format(limit))
    if rewards is None:
        return _verdict(
            done, 0, ErrorClass.CRASH, f"test.sh wrote no finite number to a reward file in {LOGS}/verifier."
        )
    success = _success(rewards)
    kind = ErrorClass.SUCCESS if success == 1 else ErrorClass.PARTIAL if success else ErrorClass.WRONG_APPROACH
    message = ", ".join(f"{name} = {value:g}" for name, value in rewards.items())
    tests = _tests(await box.read(f"{LOGS}/verifier/ctrf.json", MAX_REPORT_BYTES))
    return _verdict(done, success, kind, message.encode(errors="replace").decode(), tests)


def breakdown_of(verdict: Verdict) -> Breakdown | None:
    """How the tests behind one of `grade`'s verdicts ended without an answer, if they did."""
    if verdict.error_class == ErrorClass.TIMEOUT:
        return Breakdown.TIMEOUT
    if verdict.error_class == ErrorClass.CRASH:
        return next((kind for kind in Breakdown if verdict.message == _RAN_OUT.format(kind)), Breakdown.CUT_SHORT)
    return Breakdown.NOT_STARTED if NO_DOWNLOAD in verdict.caveats else None


def _success(rewards: Mapping[str, float]) -> float:
    counted = [rewards["reward"]] if "reward" in rewards else rewards.values()
    return fmean(min(max(value, 0), 1) for value in counted)


def _verdict(
    done: Completed, success: float, kind: ErrorClass, message: str, tests: tuple[TestResult, ...] = ()
) -> Verdict:
    offline = success < 1 and not tests and _OFFLINE.search(done.stdout)
    caveats = (NOT_CLEAN_ROOM, NO_DOWNLOAD) if offline else (NOT_CLEAN_ROOM,)
    output = head_and_tail(done.stdout + done.stderr)
    return Verdict(success == 1, float(success), kind, message, tests=tests, test_output=output, caveats=caveats)


async def _rewards(box: Box) -> Mapping[str, float] | None:
    try:
        if (named := await box.read(f"{LOGS}/verifier/reward.json", _MAX_REWARD_BYTES)) is not None:
            rewards = json.loads(named)
        else:
            rewards = {"reward": float(await box.read(f"{LOGS}/verifier/reward.txt", _MAX_REWARD_BYTES) or b"")}
        return rewards if rewards and all(map(math.isfinite, rewards.values())) else None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        return None


def _tests(report: bytes | None) -> tuple[TestResult, ...]:
    """Of a CTRF report, which a task may write beside its reward. They are shown, and do not count."""
    try:
        tests = [(str(test["name"]), test["status"]) for test in json.loads(report or b"")["results"]["tests"]]
    except (ValueError, TypeError, LookupError, RecursionError):
        return ()
    known = (TestStatus.PASSED, TestStatus.FAILED)
    return tuple(
        TestResult(name.encode(errors="replace").decode(), status if status in known else TestStatus.SKIPPED.value)
        for name, status in tests
    )
