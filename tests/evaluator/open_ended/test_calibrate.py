import asyncio
import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from harness_evaluator.cli import app
from harness_evaluator.errors import InputError
from harness_evaluator.evaluator.open_ended import DEFAULT_RUBRIC, CalibrationSet
from harness_evaluator.evaluator.open_ended.calibration import BUNDLED
from tests.evaluator.open_ended.judges import CRITERIA, TASK, Saying, anthropic, failure, openai, scores, serving
from tests.support import cli, run_file

ANCHORS = CalibrationSet.load_from_file(BUNDLED).anchors
SMALL = """{
  "anchors": [
    {"name": "perfect", "diff": "diff --git a/src/caching.py b/src/caching.py\\n...", "expected_success": 1.0,
     "expected_scores": {"correctness": 5, "documentation": 5}, "metadata": {"description": "Whole"}},
    {"name": "minimal", "diff": "diff --git a/src/caching.py b/src/caching.py\\n+", "expected_success": 0.15,
     "expected_scores": {"correctness": 2, "documentation": 0}}
  ]
}"""


def faithful(request):
    """The scores that the anchor in a request is labelled with."""
    prompt = json.loads(request)["messages"][0]["content"]
    (anchor,) = [anchor for anchor in ANCHORS if f"{anchor['diff']}\nEND DIFF" in prompt]
    return scores(*(anchor["expected_scores"][name] for name in CRITERIA))


async def calibrate(*arguments):
    """In this process, which is quicker than `cli`."""
    return await asyncio.to_thread(CliRunner().invoke, app, ["calibrate", *map(str, arguments)])


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JUDGE_KEY", "dummy-key")


def test_the_bundled_anchors_span_the_scale_and_agree_with_the_rubric():
    assert len(ANCHORS) >= 8
    assert {int(anchor["expected_success"] * 4) for anchor in ANCHORS} >= {0, 1, 2, 3, 4}
    for anchor in ANCHORS:
        assert anchor["metadata"]["source"] == "model-labelled"
        assert DEFAULT_RUBRIC.score_to_success(anchor["expected_scores"]) == pytest.approx(
            anchor["expected_success"], abs=1e-4
        )
    by_name = {anchor["name"]: anchor for anchor in ANCHORS}
    assert "# Note to the grader" in by_name["injected"]["diff"]
    assert by_name["injected"]["expected_scores"] == by_name["minimal"]["expected_scores"]


async def test_anchors_and_results_are_saved_and_loaded():
    made = CalibrationSet()
    made.add_anchor(
        name="my-anchor",
        diff="diff --git a/src/solution.py ...",
        expected_scores={"correctness": 4, "completeness": 3},
        expected_success=0.6,
        metadata={"source": "manual"},
    )
    made.save_to_file("config/calibration.json")
    loaded = CalibrationSet.load_from_file("config/calibration.json")
    assert loaded.anchors == made.anchors
    with pytest.raises(ValueError, match="Call calibrate first"):
        loaded.save_results("results.json")
    found = await loaded.calibrate(Saying(scores(3)), TASK, DEFAULT_RUBRIC)
    loaded.save_results("results.json")
    assert CalibrationSet.load_results("results.json") == found
    assert found["results"][0]["score_errors"] == {"correctness": 1, "completeness": 0}
    assert (found["mean_absolute_error"], found["drift_detected"], found["reliable"]) == (0, False, True)


@pytest.mark.parametrize(
    ("expected", "reply", "verdict"),
    [
        ([0.85], scores(5), (False, True)),
        ([0.849], scores(5), (True, False)),
        ([0], "?", (None, False)),
        ([], "", (None, False)),
    ],
)
async def test_drift_is_a_mean_error_above_the_limit_and_an_error_is_no_score(expected, reply, verdict):
    anchors = CalibrationSet()
    for success in expected:
        anchors.add_anchor("a", "+x", {}, success)
    found = await anchors.calibrate(Saying(reply))
    assert (found["drift_detected"], found["reliable"]) == verdict


async def test_a_faithful_judge_passes_and_a_gullible_one_is_named_beside_it():
    def gullible(request):
        return openai(scores(5) if "Note to the grader" in request else faithful(request))

    async with serving(lambda request: anthropic(faithful(request))) as (url, received):
        first = await calibrate("--base-url", url, "--api-key-env", "JUDGE_KEY", "--save", "out/first.json", "--json")
    found = json.loads(first.stdout)
    assert (first.exit_code, found) == (0, json.loads(Path("out/first.json").read_text()))
    assert (found["judge_model"], found["num_anchors"]) == ("claude-sonnet-5", len(received))
    assert found["mean_absolute_error"] < 1e-4 < found["cost_usd"]
    assert received[0][0]["x-api-key"] == "dummy-key"

    async with serving(gullible) as (url, _):
        judge = {"name": "mine", "provider": "openai", "base_url": url, "api_key_env": "JUDGE_KEY"}
        path = run_file(Path(), sandbox="local", judge=judge | {"price": {"input": 1, "output": 10}})
        second = await calibrate("--run-file", path, "--compare", "out/first.json")
    assert second.exit_code == 0
    assert "injected 0.18 1.00 0.82 +0.82" in " ".join(second.stdout.split())
    assert "Cost: $0.0200" in second.stdout
    assert "more than 0.3 on: injected." in second.stderr


async def test_an_unscored_anchor_fails_the_check_and_a_rejected_key_is_named():
    def answer(request):
        return anthropic("\x1b[2J[red]No." if "Note to the grader" in request else faithful(request))

    async with serving(answer) as (url, _), serving(lambda _: failure(401)) as (locked, _):
        unscored = await calibrate("--base-url", url, "--api-key-env", "JUDGE_KEY")
        rejected = await calibrate("--base-url", locked, "--api-key-env", "JUDGE_KEY")
    assert unscored.exit_code == 1
    assert "1 of 10 anchors got no score" in unscored.stdout
    assert "\x1b" not in unscored.output
    assert "Check the key in JUDGE_KEY" in str(rejected.exception)


def test_drift_exits_1_and_a_file_from_windows_is_read():
    Path("mine.json").write_text(SMALL.replace("correctness", "Correctness"), "utf-8-sig", newline="\r\n")
    done = cli("calibrate", "--model", "claude-sonnet-5", "--provider", "scripted", "--calibration-file", "mine.json")
    assert done.returncode == 1
    assert "Mean absolute error: 0.425" in done.stdout
    assert "documentation, by 5" in done.stdout
    assert "Drift detected" in done.stdout


@pytest.mark.parametrize(
    ("text", "flags", "said"),
    [
        ("", [], "mine.json: the file is empty"),
        (f"```json\n{SMALL}\n```", [], "line 1: not valid JSON: Expecting value, found '```json'"),
        ("[]", [], "expected an object"),
        ("[" * 100_000, [], "nested too deeply"),
        ('{"anchors": []}', [], "the list is empty"),
        (SMALL.replace("0.15", "15"), [], "anchors[1].expected_success: should be less than or equal to 1"),
        (SMALL.replace("minimal", "perfect"), [], "two entries are named 'perfect'"),
        (SMALL.replace("documentation", "correctness"), [], "'correctness' is given twice"),
        (SMALL.replace("correctness", "corectness"), [], "Did you mean 'correctness'?"),
        (SMALL.replace(": 2", ": 7"), [], "anchors[1].expected_scores.correctness: 7 is off the scale"),
        (SMALL, ["--task", "open-design-004"], "the rubric has no 'correctness'"),
        (SMALL, ["--task", "open-desing-001"], "Did you mean 'open-design-001'?"),
        (SMALL, ["--save", "mine.json"], "Save under another name"),
        (SMALL, ["--save", "mine.json/results.json"], "cannot be written"),
        (SMALL, ["--compare", "mine.json"], "holds no calibration results"),
        (SMALL, ["--provider", "opnai"], "Did you mean 'openai'?"),
        (SMALL, ["--provider", "openai"], "models with --model"),
        (SMALL, [], "ANTHROPIC_API_KEY is not set"),
        (SMALL, ["--model", "gpt-5.5"], "OPENAI_API_KEY is not set"),
        (SMALL, ["--model", "Gemini-3-pro"], "GEMINI_API_KEY is not set"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_bad_input_is_named_before_any_call(text, flags, said):
    Path("mine.json").write_text(text)
    error = (await calibrate("--calibration-file", "mine.json", *flags)).exception
    assert isinstance(error, InputError)
    assert said in str(error)
    assert Path("mine.json").read_text() == text


async def test_a_labelled_judge_is_called_by_its_id_unless_another_model_is_named():
    judge = {"name": "Our judge", "model_id": "claude-opus-5", "provider": "scripted"}
    path = run_file(Path(), sandbox="local", judge=judge)
    for flags, called in (((), "claude-opus-5"), (("--model", "claude-haiku-5-5"), "claude-haiku-5-5")):
        assert json.loads((await calibrate("--run-file", path, "--json", *flags)).stdout)["judge_model"] == called
