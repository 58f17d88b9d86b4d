"""What a result of a task means, fact by fact. Results are comparable for as long as no fact changes.

A key that a later release adds to tasks becomes a new fact, which is left out where the key is not set.
"""

from harness_evaluator.config import Rubric, TaskSpec, TaskTrack
from harness_evaluator.tasks import repositories
from harness_evaluator.tasks.bundles.stage import bundle_facts
from harness_evaluator.tasks.encoding import as_json, members, stored_digest
from harness_evaluator.tasks.stateful import state_facts

_OF_A_PHASE = ("name", "task_prompt", "model_role", "input", "timeout_seconds")
_OF_A_CRITERION = ("name", "description", "weight", "max_score")


def fingerprint(task: TaskSpec) -> dict[str, str]:
    tests = (task.test_command, task.test_report, task.test_patch, task.fail_to_pass, task.pass_to_pass)
    facts: dict[str, object] = {
        "track": task.track.value,
        "prompt": (task.task_prompt, [as_json(members(phase, *_OF_A_PHASE)) for phase in task.phases]),
        **(bundle_facts(task) if task.track is TaskTrack.JUDGE_LOOP else {"repository": repositories.identify(task)}),
        "set-up": (task.setup_script, task.docker_image, task.repo_dir, sorted(task.env.items()), task.path),
        "tests": (tests, task.scoring.value),
        "reference": task.solution_patch,
        "expected files": task.expected_files,
        "rubric": task.rubric and _rubric(task.rubric),
        "time limit": task.timeout_seconds,
    }
    facts |= state_facts(task, task.final_state) if task.final_state else {}
    return {name: stored_digest(fact) for name, fact in facts.items()}


def _rubric(rubric: Rubric) -> str:
    return as_json({"criteria": [members(criterion, *_OF_A_CRITERION) for criterion in rubric.criteria]})
