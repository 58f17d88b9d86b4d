from collections import Counter

import pytest

from harness_evaluator.config import RunConfig
from harness_evaluator.errors import InputError
from harness_evaluator.orchestrator import make_plan
from tests.support import tiny_task

SONNET = {"name": "claude-sonnet-5", "provider": "anthropic"}
GPT = {"name": "gpt-5.5", "provider": "openai"}


def plan(harnesses=("pi",), **keys):
    entries = [{"name": name, "adapter": name} if isinstance(name, str) else name for name in harnesses]
    config = {"name": "run", "harnesses": entries, "models": [SONNET], "tasks": ["swe-*"], "repeats": 1, **keys}
    return make_plan(RunConfig.parse(config, "run.yaml"), "run.yaml")


def test_a_run_cut_short_is_still_paired():
    cells = plan(["pi", "omp", "opencode"], repeats=3).cells
    blocks = [cells[start : start + 3] for start in range(0, len(cells), 3)]
    assert all(len({(cell.task_id, cell.repeat) for cell in block}) == 1 for block in blocks)
    assert [cell.repeat for cell in cells] == sorted(cell.repeat for cell in cells)
    assert set(Counter((block[0].task_id, block[0].harness) for block in blocks).values()) == {1}


def test_a_pair_with_no_api_in_common_is_skipped_with_the_reason():
    made = plan(["claude-code", "codex"], models=[SONNET, GPT], tasks=["swe-bugfix-001"])
    assert {(cell.harness, cell.model) for cell in made.cells} == {
        ("claude-code", SONNET["name"]),
        ("codex", "gpt-5.5"),
    }
    assert len(made.skipped) == 2
    assert all("speaks the" in reason for reason in made.skipped.values())
    translated = GPT | {"base_url": "http://127.0.0.1:1", "apis": ["messages", "responses"]}
    assert not plan(["claude-code", "codex"], models=[translated]).skipped


def test_each_implementer_is_paired_with_each_reviewer():
    models = [SONNET, GPT, *({"name": name, "provider": "openai", "role": "review"} for name in ("r1", "r2"))]
    cells = plan(models=models, tasks=["multi-phase-bugfix-001"]).cells
    assert {(c.model, c.reviewer) for c in cells} == {(m["name"], r) for m in (SONNET, GPT) for r in ("r1", "r2")}
    assert [cell.reviewer for cell in plan(tasks=["multi-phase-bugfix-001"]).cells] == [None]


def test_tasks_are_chosen_by_glob_track_difficulty_and_seeded_sample():
    assert {task.track for task in plan(tasks=["*"], tracks=["open_ended"]).tasks.values()} == {"open_ended"}
    assert {task.difficulty for task in plan(difficulties=["hard"]).tasks.values()} == {"hard"}
    small, large, other = (set(plan(sample={"size": n, "seed": s}).tasks) for n, s in ((4, 1), (8, 1), (4, 2)))
    assert len(small) == 4
    assert small < large
    assert small != other


def test_only_a_run_with_open_ended_tasks_needs_a_judge(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    assert set(plan(models=[GPT]).upstreams) == {"gpt-5.5"}
    with pytest.raises(InputError, match=r"run.yaml: judge \(the default.*ANTHROPIC_API_KEY"):
        _ = plan(models=[GPT], tasks=["open-design-001"]).upstreams
    assert plan(models=[SONNET | {"provider": "scripted"}], tasks=["open-design-001"]).judge.provider == "scripted"


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"repeats": 10**9}, "the limit is 1,000,000"),
        ({"tasks": ["swe-*"], "tracks": ["open_ended"]}, "none is of the given"),
        ({"task_library_path": "nowhere"}, "task_library_path: nowhere: no such task library"),
        ({"budget_usd": 5, "models": [GPT | {"name": "unheard-of"}]}, r"(?s)models\[0\].*price:"),
        ({"cell_budget_usd": 5, "models": [GPT | {"name": "unheard-of"}]}, "(?s)price:"),
        ({"harnesses": ["pi", {"name": "PI", "adapter": "pi"}]}, "two cells would have the id"),
    ],
)
def test_a_run_that_cannot_work_is_refused(keys, said):
    with pytest.raises(InputError, match=said) as error:
        plan(**keys)
    assert str(error.value).startswith("run.yaml: ")


def test_a_task_that_asks_nothing_is_refused(tmp_path):
    tiny_task(tmp_path, task_prompt=" ")
    with pytest.raises(InputError, match="tiny: task_prompt: it is empty"):
        plan(tasks=["tiny"], task_library_path=tmp_path / "library")
