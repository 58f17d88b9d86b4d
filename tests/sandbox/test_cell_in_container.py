"""Real harnesses finish cells in real containers, through the real command."""

from tests.engines import BARE_IMAGE
from tests.support import Stored, cli, new_file, run_file, tiny_task

CHECK = """\
grep -q 'VALUE = 2' answer.py && ! command -v python3 || failure='<failure/>'
echo "<testsuite><testcase classname='answer' name='value'>$failure</testcase></testsuite>" > report.xml
test -z "$failure"
"""


def test_a_harness_passes_in_the_runner_image_and_in_one_with_no_python_or_node(docker_engine, tmp_path):
    tiny_task(tmp_path)
    hidden = {"test_patch": new_file("tests/check.sh", CHECK), "test_report": "report.xml"}
    tiny_task(tmp_path, id="bare", docker_image=BARE_IMAGE, test_command="sh tests/check.sh", **hidden)
    limits = {"memory_mb": 2048, "pids": 512}
    harnesses = [{"name": "claude-code", "adapter": "claude-code"}]

    done = cli("run", run_file(tmp_path, sandbox="auto", harnesses=harnesses, limits=limits))

    assert done.returncode == 0, done.stdout + done.stderr
    assert "Sandbox: docker" in done.stdout + done.stderr
    stored = Stored(tmp_path)
    for task, image in {"tiny": None, "bare": BARE_IMAGE}.items():
        row, conditions = stored.row(task_id=task), stored.attempt(task_id=task).conditions
        assert (row.exit_class, row.stop_reason) == ("pass", "finished")
        assert row.num_api_calls > 2 and row.output_tokens
        assert (conditions.sandbox, conditions.docker_image) == ("docker", image)
        assert (conditions.limits, conditions.unenforced_limits) == (limits | {"disk_mb": 20_480}, ())
    # The engine does not see what the host keeps in its temporary folders.
    mounted = ["run", "--rm", "--network=none", f"--volume={tmp_path}:/host", BARE_IMAGE]
    assert docker_engine(*mounted, "ls", "-A", "/host") == ""
