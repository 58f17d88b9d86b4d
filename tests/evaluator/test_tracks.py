import json
import shutil
from pathlib import Path

import pytest
import yaml

import harness_evaluator
from harness_evaluator.config import RunConfig
from harness_evaluator.errors import InputError
from harness_evaluator.evaluator.swe import SweTrack
from harness_evaluator.orchestrator import make_plan
from tests.sources.test_harbor import imported
from tests.support import FIX, IN_SHELL, Stored, cli, command, run, run_file, tiny_task

QUIZ_TRACK = '''
"""The harness passes if its last message holds the task's answer."""

from harness_evaluator.config import TaskTrack
from harness_evaluator.evaluator.track import Track
from harness_evaluator.records import Verdict
from harness_evaluator.scripted import Say
from harness_evaluator.tasks.snapshot import prepare_snapshot


class QuizTrack(Track):
    name = TaskTrack.QUIZ
    has_reference = True

    def own_facts(self):
        return {"answer": self.task.metadata["answer"]}

    async def prepare(self, prepared, image):
        return await prepare_snapshot(prepared.sandbox, self.task, image)

    async def work(self, environment, agent):
        async with agent.open(environment) as conversation, conversation.connect([Say("No idea.")]):
            outcome = await conversation.send(self.task.task_prompt, agent.job.config.agent_seconds(self.task))
        return self._mark(outcome.result.stdout)

    async def control(self, prepared, environment, *, solved):
        return self._mark(self.task.metadata["answer"] if solved else "")

    def _mark(self, said):
        right = self.task.metadata["answer"] in said
        return Verdict(right, float(right), "success" if right else "wrong_approach")
'''
RUBRIC = [{"name": "taste", "description": "Is it nice?"}]
PHASES = [{"name": "write", "task_prompt": "Do it."}]


def insert_before(file, anchor, text):
    source = file.read_text()
    assert source.count(anchor) == 1
    file.write_text(source.replace(anchor, text + anchor))


def test_a_new_track_is_one_module_its_name_and_a_line_in_the_table(tmp_path):
    package = shutil.copytree(Path(harness_evaluator.__file__).parent, tmp_path / "src/harness_evaluator")
    (package / "evaluator/quiz.py").write_text(QUIZ_TRACK)
    insert_before(package / "config/task.py", '    SWE = "swe"\n', '    QUIZ = "quiz"\n')
    insert_before(
        package / "evaluator/tracks.py", "TRACKS: ", "from harness_evaluator.evaluator.quiz import QuizTrack\n"
    )
    insert_before(package / "evaluator/tracks.py", "    SweTrack,\n", "    QuizTrack,\n")

    def write_task(answer):
        task = {"id": "sum", "name": "Sum", "track": "quiz", "task_prompt": "6 * 7", "metadata": {"answer": answer}}
        (tmp_path / "library").mkdir(exist_ok=True)
        (tmp_path / "library/sum.yaml").write_text(yaml.safe_dump({"tasks": [task]}))

    def with_quiz(*arguments):
        return cli(*arguments, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path / "src")})

    write_task("42")
    harnesses = [command("right", "echo $(($(cat)))"), command("wrong", "echo 41"), command("broken", "exit 1")]
    path = run_file(tmp_path, harnesses=harnesses)
    assert with_quiz("tasks", "validate", "library").returncode == 0
    assert with_quiz("run", path).returncode == 1
    assert {row.harness: (row.track, row.exit_class) for row in Stored(tmp_path).rows} == {
        "right": ("quiz", "pass"),
        "wrong": ("quiz", "fail"),
        "broken": ("quiz", "non_retryable_kill"),
    }
    assert with_quiz("report", "test", "--db", "results.db", "--output", "out").returncode == 0
    assert "quiz" in next((tmp_path / "out").glob("*.md")).read_text()
    write_task("43")
    assert "task sum: answer changed" in with_quiz("run", path).stderr


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"rubric": RUBRIC}, "rubric: a swe task makes no use of it. Remove it, or set `track: open_ended`."),
        ({"phases": PHASES}, "phases: a swe task makes no use of it. Remove it, or set `track: multi_phase`."),
        ({"phases": PHASES, "rubric": RUBRIC}, "rubric and phases: a swe task makes no use of them. Remove them."),
        ({"track": "multi_phase", "phases": PHASES, "rubric": RUBRIC}, "rubric: a multi_phase task makes no use"),
        ({"track": "open_ended", "fail_to_pass": ["a"]}, "fail_to_pass: an open_ended task makes no use"),
        ({"final_state": {"tests": "t"}, "docker_image": "i"}, "solution_patch: a final_state task makes no use"),
        ({"track": "multi_phase"}, "phases: a multi_phase task needs an implementation phase."),
    ],
)
def test_keys_that_do_not_fit_the_track_are_refused_by_run_and_by_validate(tmp_path, keys, said):
    tiny_task(tmp_path, **keys)
    with pytest.raises(InputError) as refusal:
        make_plan(RunConfig.from_yaml(run_file(tmp_path)))
    assert "tasks: tiny: " in str(refusal.value)
    assert said in str(refusal.value)
    if "final_state" not in keys:  # which needs an engine
        (found,) = json.loads(cli("tasks", "validate", tmp_path / "library", "--json").stdout)
        assert said in found["problems"][0]


async def test_a_run_that_began_with_an_unused_key_resumes_with_a_notice(tmp_path, monkeypatch):
    tiny_task(tmp_path, **IN_SHELL, rubric=RUBRIC)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(SweTrack, "unused_keys", lambda _: [])
        await run(tmp_path)
    assert [row.exit_class for row in (await run(tmp_path, repeats=2)).rows] == ["pass", "pass"]
    assert "tiny: rubric: a swe task" in make_plan(RunConfig.from_yaml(run_file(tmp_path))).notices[0]
    with pytest.raises(InputError, match="rubric"):
        make_plan(RunConfig.from_yaml(run_file(tmp_path, name="another")))


async def test_a_command_that_fails_with_no_call_has_a_result_only_if_it_changed_the_repository(tmp_path):
    tiny_task(tmp_path, **IN_SHELL)
    await check_failing_commands(tmp_path, FIX)


async def test_a_command_that_fails_with_no_call_has_a_result_only_if_it_changed_the_container(tmp_path, docker_engine):
    imported(tmp_path, greet={"tests/test.sh": "grep -c hello /etc/greeting > /logs/verifier/reward.txt"})
    await check_failing_commands(tmp_path, "echo hello > /etc/greeting", sandbox="docker")


async def check_failing_commands(tmp_path, solve, **keys):
    harnesses = [
        command("at-once", "exit 1"),
        command("scratch", "touch /tmp/scratch ~/.history; exit 1"),
        command("tried", "touch notes.txt; exit 1"),
        command("solved", f"{solve}; exit 1"),
    ]
    stored = await run(tmp_path, harnesses=harnesses, **keys)
    assert {row.harness: (row.exit_class, row.stop_reason) for row in stored.rows} == {
        "at-once": ("non_retryable_kill", "harness_failed"),
        "scratch": ("non_retryable_kill", "harness_failed"),
        "tried": ("fail", "crashed"),
        "solved": ("pass", "crashed"),
    }
