import pytest

from harness_evaluator.config import Limits, RunConfig, TaskSpec
from harness_evaluator.evaluator.tracks import track_of

RUN = {"name": "r", "harnesses": [{"name": "a", "adapter": "noop"}], "models": [{"name": "m", "provider": "scripted"}]}
TASK = {"id": "t", "name": "T", "track": "swe", "task_prompt": "x"}


@pytest.mark.parametrize(
    ("run", "task", "phase", "seconds"),
    [
        ({}, {}, None, 1800),
        ({}, {"timeout_seconds": 600}, None, 600),
        ({}, {"timeout_seconds": 60, "agent_timeout_seconds": 900}, None, 900),
        ({"agent_timeout_seconds": 5}, {"agent_timeout_seconds": 900}, None, 5),
        ({}, {"timeout_seconds": 60}, {}, 1800),
        ({}, {"agent_timeout_seconds": 900}, {}, 900),
        ({}, {"agent_timeout_seconds": 900}, {"timeout_seconds": 70}, 70),
        ({"agent_timeout_seconds": 5}, {}, {"timeout_seconds": 70}, 5),
    ],
)
def test_the_agents_time(run, task, phase, seconds):
    phases = [] if phase is None else [{"name": "p", "task_prompt": "x", **phase}]
    spec = TaskSpec(**TASK, **task, phases=phases)
    assert RunConfig(**RUN, **run, tasks="*").agent_seconds(spec, *spec.phases) == seconds


def test_the_runs_limits_come_before_the_tasks_and_those_before_the_defaults():
    task = TaskSpec(**TASK, final_state={"tests": "t", "build": "b", "memory_mb": 512, "cpus": 4})
    limits = RunConfig(**RUN, tasks="*", limits={"cpus": 1}).limits_over(track_of(task).limits)
    assert limits == Limits(memory_mb=512, cpus=1, pids=4096, disk_mb=20_480)
