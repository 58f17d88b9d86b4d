import pytest

from harness_evaluator.config import Limits, PhaseSpec, TaskSpec, TaskTrack
from harness_evaluator.sandbox import File
from harness_evaluator.tasks.encoding import encode
from tests.support import fingerprint


def test_the_encoding_is_fixed():
    value = (None, True, 2, 0.5, "it's\n", b"\xff", [], ("one",), [("a", File(b"x", executable=True))])
    assert encode(value) == (
        """(None, True, 2, 0.5, "it's\\n", b'\\xff', [], ('one',), """
        "[('a', File(content=b'x', executable=True, symlink=False))])"
    )


@pytest.mark.parametrize("value", [Limits(), TaskTrack.SWE, {"a": 1}, [{1}]])
def test_what_has_no_encoding_is_refused(value):
    with pytest.raises(TypeError, match="has no encoding"):
        encode(value)


def test_a_field_that_a_later_release_adds_changes_no_fingerprint():
    class LaterPhase(PhaseSpec):
        retries: int = 3

    keys = {"name": "write", "task_prompt": "Do it."}
    task = TaskSpec(id="t", name="T", track="multi_phase", task_prompt="x", phases=[keys])
    assert fingerprint(task.model_copy(update={"phases": (LaterPhase(**keys),)})) == fingerprint(task)
