import subprocess

import pytest

from harness_evaluator.config import Limits
from harness_evaluator.evaluator.open_ended import OpenEndedEvaluator, StructuralChecker, StructuralCheckResult
from harness_evaluator.evaluator.open_ended.structure import check_structure
from harness_evaluator.tasks.changes import Change
from harness_evaluator.tasks.snapshot import prepare_snapshot
from tests.evaluator.open_ended.judges import TASK, Saying, anthropic, scores, serving
from tests.support import new_file

pytestmark = pytest.mark.usefixtures("sandbox")


def task(**keys):
    return TASK.model_validate(TASK.model_dump() | keys)


def fill(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return folder


def commit(folder):
    line = "git init -q && git add -A && git -c user.name=a -c user.email=a@example.com commit -qm a"
    subprocess.run(line, shell=True, cwd=folder, check=True)


def outcomes(result):
    return {check["name"]: check["passed"] for check in result.checks}


class Finding(StructuralChecker):
    def __init__(self, passed):
        self.passed = passed

    def check(self, task, workdir):
        return StructuralCheckResult(self.passed)


@pytest.mark.parametrize(
    ("sound", "reply", "expected"),
    [
        (True, scores(5), ("pass", 1.0, "success")),
        (True, scores(3, 3, 4, 5, 3), ("pass", 0.7, "success")),
        (True, scores(3, 3, 4, 5, 2), ("fail", 30.5 / 45, "partial")),
        (True, scores(0), ("fail", 0.0, "partial")),
        (False, scores(5), ("fail", 0.5, "structural_failure")),
        (False, scores(1), ("fail", 0.2, "structural_failure")),
        (False, "No.", ("retryable_kill", 0.0, "judge_error")),
    ],
)
async def test_the_classes(tmp_path, sound, reply, expected):
    evaluator = OpenEndedEvaluator(judge=Saying(reply), structural_checker=Finding(sound))
    result = await evaluator.evaluate(TASK, fill(tmp_path, {"notes.txt": "Hello\n"}))
    assert (result.exit_class, pytest.approx(result.success), result.error_class) == expected


async def test_no_change_is_not_judged(tmp_path):
    commit(fill(tmp_path, {"README": "Hello\n"}))
    judge = Saying(scores(5))
    result = await OpenEndedEvaluator(judge=judge).evaluate(TASK, tmp_path)
    assert (result.exit_class, result.success, result.error_class, judge.prompts) == ("fail", 0.0, "no_change", [])


async def test_a_folder_is_judged_with_its_commits_and_nothing_in_it_runs_on_the_host(tmp_path):
    repository, marker = tmp_path / "repo", tmp_path / "ran-on-the-host"
    commit(fill(repository, {"README": "Start\n"}))
    commit(fill(repository, {"src/greet.py": "COMMITTED = 1\n"}))
    fill(repository, {"check.sh": f"touch {marker} made-by-tests; echo UNTRACKED\n"})
    subprocess.run(["git", "config", "core.fsmonitor", f"touch {marker}"], cwd=repository, check=True)
    async with serving(lambda _: anthropic(scores(4))) as (url, received):
        asked = task(expected_files=["src/greet.py"], test_command="sh check.sh")
        result = await OpenEndedEvaluator(gateway_url=url).evaluate(asked, tmp_path, trace_id="cell-1")
    ((headers, request),) = received
    assert (result.exit_class, result.success, headers["x-harness-evaluator-trace-id"]) == ("pass", 0.8, "cell-1")
    assert result.metadata == {"judge_version": "v1.0", "structural_checks_passed": True, "num_structural_checks": 3}
    assert result.diff in request["messages"][0]["content"]
    assert ["+COMMITTED" in result.diff, "UNTRACKED" in result.diff, "Start" in result.diff] == [True, True, False]
    assert result.test_output.startswith("UNTRACKED")
    assert not marker.exists()
    assert not (repository / "made-by-tests").exists()


def test_each_check_is_reported_and_no_file_is_run_to_parse_it(tmp_path):
    files = {
        "committed.py": "def broken(:\n",
        "json.py": "raise SystemExit(0)\n",
        "sitecustomize.py": "import os; os._exit(0)\n",
        "src/late error ü.py": "return 1\n",
        "src/nul.py": "x = 1\0\n",
        "src/windows.py": "\ufeffx = 1\r\n",
    }
    commit(fill(tmp_path, files))
    (tmp_path / "endless.py").symlink_to("/dev/zero")
    asked = task(expected_files=["src", "later.txt"], test_command="sh -c 'touch later.txt; exit 3'")
    result = StructuralChecker().check(asked, tmp_path)
    assert outcomes(result) == {
        "file_exists:src": True,
        "file_exists:later.txt": False,
        "syntax:committed.py": False,
        "syntax:json.py": True,
        "syntax:sitecustomize.py": True,
        "syntax:src/late error ü.py": False,
        "syntax:src/nul.py": False,
        "syntax:src/windows.py": True,
        "test_command": False,
    }
    assert not result.passed
    assert result.error.startswith("file_exists:later.txt (missing), syntax:committed.py (SyntaxError: invalid syntax")
    assert result.error.endswith("and 2 more")


async def test_tests_that_hang_fail_at_the_time_limit(tmp_path):
    evaluator = OpenEndedEvaluator(judge=Saying(scores(5)))
    result = await evaluator.evaluate(task(test_command="sleep 600"), fill(tmp_path, {"a": "b"}), timeout=1)
    assert (result.success, result.structural_result.error) == (0.5, "test_command (timed out after 1 seconds)")


async def test_typescript_is_parsed_by_the_tasks_bun_and_not_run(sandbox):
    files = {
        "bunfig.toml": 'preload = ["./exit.ts"]',
        "exit.ts": "process.exit(0);",
        "bad.ts": "const a: = 1;",
        "cast.ts": "export const a = <number>JSON.parse('1');",
        "view.js": "export const a = <b>hi</b>;",
    }
    change = Change("".join(new_file(*file) for file in files.items()))
    result = await check_structure(
        sandbox, await prepare_snapshot(sandbox, task(test_command="bun -v")), change, Limits()
    )
    assert [name for name, passed in outcomes(result).items() if not passed] == ["syntax:bad.ts"]
    assert len(result.checks) == 5


async def test_a_repositorys_own_broken_file_is_no_fault_and_hidden_tests_are_applied(any_sandbox, tmp_path):
    repository = fill(tmp_path, {"fixture.py": "def broken(:\n", "gone.py": "pass\n"})
    hidden = new_file("check.sh", "test -f new.py && test ! -f gone.py")
    asked = task(repo_url=str(repository), test_command="sh check.sh", test_patch=hidden, expected_files=["new.py"])
    deletion = (
        "diff --git a/gone.py b/gone.py\ndeleted file mode 100644\n--- a/gone.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-pass\n"
    )
    change = Change(new_file("new.py", "pass") + new_file("check.sh", "exit 1") + new_file("a.ts", "1;") + deletion)
    result = await check_structure(any_sandbox, await prepare_snapshot(any_sandbox, asked), change, Limits())
    assert result.passed, result
    assert outcomes(result).keys() - {"syntax:a.ts"} == {
        "file_exists:new.py",
        "syntax:new.py",
        "test_command",
        "hidden_tests",
    }
    assert ("syntax:a.ts" in outcomes(result)) != ("TypeScript syntax was not checked" in "".join(result.caveats))
