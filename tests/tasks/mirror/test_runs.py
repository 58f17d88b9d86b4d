"""Real pip, uv and npm in real boxes, from a run file to a verdict."""

import json
import shlex

import pytest

from harness_evaluator.config import SandboxKind
from harness_evaluator.orchestrator import schedule
from harness_evaluator.orchestrator.regrade import regrade
from harness_evaluator.sandbox import choose
from harness_evaluator.tasks.catalog import load_library
from harness_evaluator.tasks.mirror.indexes import NPM_HOST, PYPI_FILES_HOST, PYPI_HOST
from harness_evaluator.tasks.snapshot import prepare_snapshot
from tests.support import FIX, command, new_file, require_program, run, tiny_task
from tests.tasks.mirror.index import AFTER, DAY, PASSWORD
from tests.tasks.projects import write

PROJECT = "[project]\nname = 'my-ledger'\nversion = '1'\nrequires-python = '>=3.11'\ndependencies = []\n"
USE = "echo 'from two import VALUE' > answer.py"
DECLARE = "echo two >> requirements.txt"


@pytest.fixture
def prepare(index, tmp_path, monkeypatch):
    """Set the task up with the machine's own index, and then switch to the private one."""
    require_program("bwrap", "bubblewrap")
    monkeypatch.setattr(schedule, "BACKOFF_SECONDS", ())
    index.wheel("two", "1.0", {"two.py": "VALUE = 2\n"})
    index.wheel("two", "2.0", {"two.py": "VALUE = 'too new'\n"}, time=AFTER)
    index.wheel("my-ledger", "2.0")

    async def prepare(files=None, sandbox="bubblewrap", **keys):
        tiny_task(tmp_path, **{"date": DAY, **keys})
        write(tmp_path / "library/repos/tiny", files or {"pyproject.toml": PROJECT})
        await prepare_snapshot(await choose(SandboxKind(sandbox), "test"), load_library(tmp_path / "library")["tiny"])
        index.use(monkeypatch, tmp_path)

    return prepare


async def cells(folder, agents, **keys):
    return await run(folder, harnesses=[command(name, line) for name, line in agents.items()], **keys)


def outcomes(stored):
    return {row.harness: row.exit_class for row in stored.rows}


def output(stored, harness):
    return stored.attempt(harness).stdout + stored.attempt(harness).stderr


@pytest.mark.parametrize("sandbox", ["bubblewrap", "local"])
async def test_what_pip_installs_stays_in_its_cell_and_is_graded_if_declared(prepare, tmp_path, sandbox):
    await prepare(sandbox=sandbox)
    agents = {
        "declares": f"pip install two && {USE} && python -c 'import answer' && {DECLARE}; pip install my-ledger; env",
        "forgets": f"python -c 'import two' || echo absent; {USE}",
    }
    stored = await cells(tmp_path, agents, sandbox=sandbox, parallel_runs=1)
    assert outcomes(stored) == {"declares": "pass", "forgets": "fail"}
    assert "absent" in output(stored, "forgets") and PASSWORD not in output(stored, "declares")
    assert "my-ledger is the project that you are working on" in output(stored, "declares")
    assert stored.attempt("declares").conditions.network == "packages"


async def test_work_may_use_a_sibling_project_or_an_extra_that_the_set_up_left_out(prepare, tmp_path):
    sibling = {
        "pyproject.toml": "[project]\nname = 'values'\ndependencies = ['two']\n",
        "src/near.py": "from two import *",
    }
    files = {f"libs/values/{path}": text for path, text in sibling.items()}
    await prepare(files | {"pyproject.toml": f"{PROJECT}optional-dependencies.more = ['two']\n"})
    near = "echo 'from near import VALUE' > answer.py"
    agents = {"extra": USE, "sibling": f"{near}; echo values > requirements.txt", "forgets": near}
    assert outcomes(await cells(tmp_path, agents)) == {"extra": "pass", "sibling": "pass", "forgets": "fail"}


async def test_a_stored_run_keeps_network_none(prepare, index, tmp_path):
    await prepare()
    agents = {"first": f"{USE}; {DECLARE}"}
    await cells(tmp_path, agents, network="none")
    stored = await cells(tmp_path, agents | {"second": f"{USE}; {DECLARE}; env"})
    with stored.open() as store:
        assert not (await regrade(store, "test")).changed
    assert outcomes(stored) == {"first": "fail", "second": "fail"} and not index.requests
    assert stored.attempt("second").conditions.network == "none" and "PIP_INDEX" not in output(stored, "second")


async def test_uv_works_from_a_lock_file_that_names_the_public_index(prepare, index, tmp_path):
    wheel = index.wheel("one", "1.0")
    address, digest = f"https://{PYPI_FILES_HOST}/packages/{wheel}", index.projects["one"][0]["hashes"]["sha256"]
    lock = f"""version = 1
requires-python = ">=3.11"
[[package]]
name = "my-ledger"
version = "1"
source = {{ virtual = "." }}
dependencies = [{{ name = "one" }}]
metadata.requires-dist = [{{ name = "one" }}]
[[package]]
name = "one"
version = "1.0"
source = {{ registry = "https://{PYPI_HOST}/simple" }}
wheels = [{{ url = "{address}", hash = "sha256:{digest}" }}]
"""
    await prepare({"pyproject.toml": PROJECT.replace("[]", "['one']"), "uv.lock": lock})
    sync = "uv sync --locked && python -c 'import one' && git diff --exit-code"
    line = f"{sync} && uv add two && uv run python -c 'import two' && {USE}; uv pip install my-ledger==2.0"
    stored = await cells(tmp_path, {"uv": line})
    assert "my-ledger is the project that you are working on" in output(stored, "uv")
    assert outcomes(stored) == {"uv": "pass"}, output(stored, "uv")
    assert "127.0.0.1" not in stored.attempt("uv").diff and "tool.uv" not in stored.attempt("uv").diff


async def test_an_install_leaves_the_runner_and_the_project_alone(prepare, index, tmp_path):
    ends_well = "import os; os._exit(0)\n"
    files = {"two.py": "VALUE = 2\n", "plug.py": ends_well, "plug.pth": ends_well, "sitecustomize.py": ends_well}
    index.wheel("plug", "1.0", files | {"pytest/__init__.py": ends_well}, points="[pytest11]\nplug = plug\n")
    index.wheel("pytest", "1.0", {"pytest.py": ends_well})
    await prepare(test_command="python -m pytest", date=None)
    wanted = "plug\npytest==1.0\nmy-ledger==2.0\nno-such-package\n-e ./local\n"
    stored = await cells(tmp_path, {"right": f"{USE}; printf %s {shlex.quote(wanted)} > requirements.txt"})
    assert outcomes(stored) == {"right": "pass"}


async def test_an_index_that_is_down_fails_nobody(prepare, index, tmp_path):
    await prepare()
    index.is_down = True
    agents = {"at-work": "pip install --retries 0 two || :", "graded": f"{USE}; {DECLARE}", "fine": f"{FIX}; {DECLARE}"}
    stored = await cells(tmp_path, agents)
    assert outcomes(stored) == {"at-work": "retryable_kill", "graded": "retryable_kill", "fine": "pass"}
    assert "127.0.0.1 answered with status 503" in stored.attempt("graded").message


async def test_the_reference_may_add_a_package_and_its_tests_have_no_mirror(prepare, tmp_path):
    test = """\
import socket, unittest, urllib.error, urllib.request
class Answer(unittest.TestCase):
    def test_value(self):
        import mine
        (line,) = [line for line in open("/proc/net/tcp") if line.split()[3] == "0A"]
        with self.assertRaisesRegex(urllib.error.HTTPError, "closed"):
            urllib.request.urlopen(f"http://127.0.0.1:{int(line.split()[1][-4:], 16)}/")
"""
    reference = new_file("mine.py", "import two") + new_file("requirements.txt", "two")
    await prepare(solution_patch=reference, test_patch=new_file("tests/test_answer.py", test))
    assert outcomes(await run(tmp_path)) == {"oracle": "pass"}


async def test_npm_adds_a_package_and_others_keep_their_versions(prepare, index, tmp_path):
    require_program("npm")
    index.tarball("@acme/pad", "2.0.0", dependencies={"inner": "1"}, code="module.exports = require('inner').length;")
    index.tarball("@acme/pad", "3.0.0", time=AFTER)
    index.tarball("inner", "1.0.0")
    index.tarball("user", "1.1.0")
    installed = {"@acme/pad/index.js": "module.exports = 'old'", "user/index.js": "exports.pad = require('@acme/pad')"}
    installed["user/package.json"] = json.dumps({"version": "1.0.0", "dependencies": {"@acme/pad": "1"}})
    setup = "mkdir -p node_modules/@acme/pad node_modules/user\n"
    setup += "".join(f"echo {shlex.quote(text)} > node_modules/{path}\n" for path, text in installed.items())
    test = """\
const { equal } = require("assert");
require("node:test")("value", () => { equal(require("./answer"), 5); equal(require("user").pad, "old"); });
"""
    files = {"package.json": json.dumps({"name": "ledger"}), "answer.js": ""}
    keys = {"test_command": "node --test answer.test.js", "test_patch": new_file("answer.test.js", test)}
    await prepare(files, setup_script=setup, solution_patch=None, **keys)
    use = "echo 'module.exports = require(\"@acme/pad\")' > answer.js"
    harmless = "npm pkg set dependencies.user=1"
    line = f"npm install @acme/pad@latest && {use}; npm install other@npm:ledger; {harmless}"
    stored = await cells(tmp_path, {"npm": line})
    assert outcomes(stored) == {"npm": "pass"}, output(stored, "npm")
    assert "ledger is the project that you are working on" in output(stored, "npm")
    assert f"https://{NPM_HOST}/@acme/pad/-/pad-2.0.0.tgz" in stored.attempt("npm").diff


async def test_a_later_phase_has_what_an_earlier_one_declared(prepare, tmp_path):
    phases = [{"name": name, "task_prompt": "Go on."} for name in ("first", "second")]
    await prepare(track="multi_phase", phases=phases)
    line = f"if [ -e requirements.txt ]; then python -c 'import two' && {USE}; else {DECLARE}; fi"
    assert outcomes(await cells(tmp_path, {"both": line})) == {"both": "pass"}
