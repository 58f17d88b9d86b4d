"""The output contract, and what the agent hears of a judge's result."""

import io
import zipfile

import numpy as np
import pytest

from harness_evaluator.evaluator.judge_loop.contract import Contract, Copied, Schema, copy_out
from harness_evaluator.evaluator.judge_loop.environment import prepare_bundle
from harness_evaluator.evaluator.judge_loop.judge import Feedback, read_result
from harness_evaluator.sandbox import BoxSpec, File
from harness_evaluator.tasks.bundle import bundle_task
from tests.loop.rig import bundle

ARRAYS = [
    {"key": "x", "shape": [2], "dtype": ["float64", "complex128"]},
    {"key": "note", "required": False, "shape": ["n"], "dtype": "str"},
]
GOOD = np.zeros(2)


def npz(**arrays):
    np.savez_compressed(stream := io.BytesIO(), **arrays)
    return stream.getvalue()


def claiming(shape):
    """An archive whose array has a header and no data."""
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive, archive.open("x.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": shape})
    return stream.getvalue()


def codes(folder, content, **rules):
    (folder / "a.npz").write_bytes(content)
    contract = Contract(Schema.parse({"arrays": ARRAYS, "validation": rules}, "schema"), ())
    return [issue.code for issue in contract.check(folder, Copied({"a.npz"}), ["outputs/a.npz"], "/run").issues]


CASES = {
    "right": (npz(x=GOOD, extra=GOOD), {}, []),
    "optional array": (npz(x=GOOD.astype(">f8"), note=["any", "length", "at all"]), {}, []),
    "optional but wrong": (npz(x=GOOD, note=GOOD), {}, ["dtype_mismatch"]),
    "no key": (npz(y=GOOD), {}, ["missing_array_key"]),
    "shape": (npz(x=np.zeros((2, 1))), {}, ["shape_mismatch"]),
    "dtype": (npz(x=GOOD.astype("float32")), {}, ["dtype_mismatch"]),
    "safe cast": (npz(x=GOOD.astype("float32")), {"allow_cast": True}, []),
    "unsafe cast": (npz(x=["1", "2"]), {"allow_cast": True}, ["dtype_mismatch"]),
    "nan": (npz(x=[0, np.nan]), {}, ["non_finite_values"]),
    "late infinity": (npz(x=np.r_[np.zeros(2**20), np.inf] + 0j), {}, ["shape_mismatch", "non_finite_values"]),
    "nan allowed": (npz(x=[0, np.nan]), {"finite_only": False}, []),
    "pickle": (npz(x=np.array([{}, {}])), {}, ["npz_read_failed"]),
    "text": (b"1, 2", {}, ["npz_read_failed"]),
    "cut short": (npz(x=GOOD)[:-30], {}, ["npz_read_failed"]),
    "huge claim": (claiming((10**15,)), {}, ["shape_mismatch", "npz_read_failed"]),
}


@pytest.mark.parametrize("case", CASES)
def test_arrays(tmp_path, case):
    content, rules, expected = CASES[case]
    assert codes(tmp_path, content, **rules) == expected


@pytest.mark.parametrize(
    ("schema", "cases", "outputs"),
    [
        (None, None, []),
        (None, [{}, {"id": 7}], ["outputs/case_000.npz", "outputs/7.npz"]),
        ({"path_template": "outputs/{case_id}/x.csv"}, {"cases": [{"id": "a"}]}, ["outputs/a/x.csv"]),
        ({"path_template": "no", "submission": {"path_template": "outputs/{case_id}"}}, [{"id": "a"}], ["outputs/a"]),
    ],
)
async def test_each_case_has_an_output(sandbox, tmp_path, schema, cases, outputs):
    root = bundle(tmp_path, files={"output_schema.json": schema, "visible_data/cases.json": cases})
    contract = Contract.of(await prepare_bundle(sandbox, bundle_task(root)))
    assert [case.expected_output for case in contract.cases] == outputs


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 5), ("MAX_ENTRIES", 1)])
async def test_a_submission_past_a_limit_is_refused(sandbox, tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(f"harness_evaluator.evaluator.judge_loop.contract.{limit}", value)
    async with sandbox.open(BoxSpec()) as box:
        await box.write({"/workspace/outputs/a": File(b"123"), "/workspace/outputs/b": File(b"456")})
        copied = await copy_out(box, "/workspace/outputs", tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["a"]
    assert [i.code for i in Contract(Schema(), ()).check(tmp_path, copied, [], "").issues] == [
        "validator_runtime_failed"
    ]


@pytest.mark.parametrize(
    ("result", "status", "message"),
    [
        ({"status": "pass", "score": 0, "feedback": "a", "summary": "b", "message": "c"}, "pass", "a\nb\nc"),
        ({"status": "Passed", "message": "ok"}, "pass", "ok"),
        ({"status": "failed", "score": 1, "errors": ["low"]}, "fail", '["low"]'),
        ({"status": "maybe", "cases": []}, "error", '{"status": "maybe", "cases": []}'),
        ({"status": "fail", "message": "x" * 9000}, "fail", "x" * 2000),
    ],
    ids=lambda value: str(value)[:10],
)
def test_a_result_with_no_cases_gives_its_text(result, status, message):
    assert read_result(result, with_text=True) == (status, Feedback(message=message))
    assert read_result(result, with_text=False) == (status, Feedback())


@pytest.mark.parametrize("result", [None, "pass", ["pass"]])
def test_a_result_that_is_no_object_is_an_error(result):
    assert read_result(result, with_text=True)[0] == "error"


def test_a_result_with_cases_gives_names_and_no_values():
    def case(reason, form, **metrics):
        listed = [{"name": name, "status": status, "value": 0.5} for name, status in metrics.items()]
        return {"reason": reason, "format": {"status": form}, "metrics": listed}

    cases = [case("low", "pass", a="pass", b="pass"), case("low", "fail", a="fail"), case(None, "pass")]
    result = {"status": "fail", "feedback": "The answer is 42.", "cases": cases}
    assert read_result(result, with_text=True) == ("fail", Feedback("fail", ("low",), ("a",), ("b",)))
    assert read_result(result, with_text=False)[1].reasons == ()
