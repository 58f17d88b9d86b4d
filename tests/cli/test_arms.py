"""Real CLIs on their own scripted models end on one recommendation."""

import pytest

from harness_evaluator.records import Arm
from harness_evaluator.stats.decision import decisions
from tests.support import IN_SHELL, require_program, run, tiny_task

SONNET, GPT = "claude-sonnet-5", "gpt-5.5"


@pytest.mark.parametrize(
    "on_the_wire",
    [
        {Arm("claude-code", "Sonnet 5 (high)"): (SONNET, "high"), Arm("codex", "gpt-low"): (GPT, "low")},
        {Arm("claude-code", "sonnet-low"): (SONNET, "low"), Arm("claude-code", "sonnet-high"): (SONNET, "high")},
    ],
    ids=["two vendors", "two efforts"],
)
async def test_each_arm_sends_its_own_id_and_effort_and_one_is_chosen(tmp_path, on_the_wire):
    require_program("npm")
    tiny_task(tmp_path, **IN_SHELL)
    harnesses = [
        {"name": name, "adapter": name, "models": [arm.model for arm in on_the_wire if arm.harness == name]}
        for name in {arm.harness for arm in on_the_wire}
    ]
    models = [
        {"name": arm.model, "model_id": model_id, "effort": effort, "provider": "scripted"}
        for arm, (model_id, effort) in on_the_wire.items()
    ]
    stored = await run(tmp_path, harnesses=harnesses, models=models)

    assert {row.arm: row.exit_class for row in stored.rows} == dict.fromkeys(on_the_wire, "pass")
    for arm, sent in on_the_wire.items():
        assert {(call.request_model, call.effort) for call in stored.calls(arm=arm) if call.usage} == {sent}
    with stored.open() as store:
        (decision,) = decisions(stored.rows, store.run("test").config)
    assert {standing.arm for standing in decision.arms} == set(on_the_wire)
    assert decision.choice in on_the_wire
    assert str(decision.choice) in decision.headline
