"""Reading a bundle, and checking that it is a sound task."""

import json
import sys
from pathlib import Path

import pytest

from harness_evaluator.errors import InputError
from harness_evaluator.evaluator.judge_loop.environment import Runtime, find_runtime, private_contents, public_contents
from harness_evaluator.evaluator.tracks import validate
from harness_evaluator.tasks.bundle import Bundle, bundle_task
from harness_evaluator.tasks.catalog import load_library
from tests.loop.rig import bundle
from tests.support import require

ENVS = "envs/env_manifest.json"
VENV, ALTERNATE = "envs/runtime/.venv/bin/python", "envs/runtime/.venv-posix/bin/python"
WINDOWS = "envs/runtime/.venv/Scripts/python.exe"
NAMED = {
    "default_env": "big",
    "envs": {"big": {"python": {"posix": "envs/big/bin/py", "windows": "envs\\big\\py.exe"}}},
}


def read(folder, **keys):
    return Bundle.read(bundle(folder, runtime=False, **keys))


def test_a_bundle_saved_on_windows_reads_the_same(tmp_path):
    clean = bundle_task(root := bundle(tmp_path, runtime=False))
    manifest = {"task_id": "sums", "public_bundle": ["visible_data\\"], "made_by": "another program"}
    (root / "task_manifest.json").write_text(json.dumps(manifest, indent=2), "utf-8-sig", newline="\r\n")
    (root / "README.md").unlink()
    (root / "Readme.md").write_text(clean.task_prompt, "utf-8-sig", newline="\r\n")
    assert load_library(tmp_path / "library") == load_library(root) == {"sums": clean}
    assert "visible_data/numbers.txt" in public_contents(Bundle.read(root)).files


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"task_id": "other"}, "task_id: 'other' is not the folder's name"),
        ({"version": 2}, "version: should be 1"),
        ({"public_bundle": ["../neighbour"]}, "public_bundle: '../neighbour' is not inside the bundle"),
        ({"private_judge_bundle": ["/data"]}, "private_judge_bundle: '/data' is not inside"),
        ({"entrypoints": {"judge": "C:\\judge.py"}}, "entrypoints.judge: "),
        ({"submission": {"output_dir": "results"}}, "submission.output_dir: "),
        ({"feedback_level": "metric_ful"}, "Did you mean 'metric_full'"),
        ({"files": {"task_manifest.json": "{,}"}}, "not valid JSON"),
        ({"files": {"task_manifest.json": "[" * 100_000}}, "is nested too deeply"),
        ({"files": {"README.md": None}}, "there is no README.md"),
    ],
    ids=range(10),
)
def test_a_wrong_bundle_is_explained(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, **keys)


def test_nothing_private_is_public_whatever_the_manifest_lists(tmp_path):
    extra = ("data/train.csv", "data/answers.csv", "data/reference_outputs/a", "grade.py", "evaluation/__pycache__/a")
    found = read(
        tmp_path,
        files=dict.fromkeys(extra, "1"),
        public_bundle=["data", "grade.py", "evaluation/data", "std_code", "missing", "visible_data"],
        private_judge_bundle=["evaluation/", "data/answers.csv", "visible_data"],
        entrypoints={"judge": "grade.py"},
    )
    (found.folder / "data/peek").symlink_to("../std_code")
    (found.folder / "data/again").symlink_to(".")
    shared = {"visible_data/cases.json", "visible_data/numbers.txt"}
    assert set(public_contents(found).files) == {"README.md", "data/train.csv", *shared}
    judges = {"grade.py", "data/answers.csv", "evaluation/judge.py", "evaluation/data/answer.txt"}
    assert set(private_contents(found).files) == judges | shared


def test_a_link_out_of_the_bundle_is_refused(tmp_path):
    found = read(tmp_path)
    (tmp_path / "diary").write_text("Mine.")
    (found.folder / "visible_data/diary").symlink_to(tmp_path / "diary")
    with pytest.raises(InputError, match="this link leads out of the bundle"):
        public_contents(found)


@pytest.mark.parametrize(
    ("present", "platform", "python"),
    [
        (["envs/big/bin/py", VENV], "linux", "envs/big/bin/py"),
        ([ALTERNATE, VENV, WINDOWS], "linux", VENV),
        ([ALTERNATE, WINDOWS], "linux", ALTERNATE),
        (["envs/big/py.exe", WINDOWS], "win32", "envs/big/py.exe"),
        ([VENV, WINDOWS], "win32", WINDOWS),
    ],
)
def test_the_manifests_runtime_comes_before_the_conventional_ones(tmp_path, present, platform, python):
    found = read(tmp_path, files={ENVS: NAMED, **dict.fromkeys(present, "")})
    assert find_runtime(found, platform) == Runtime(python)


def test_a_runtime_outside_the_bundle_is_an_error(tmp_path):
    found = read(tmp_path, files={ENVS: {"envs": {"runtime": {"python": {"posix": "../python"}}}}, VENV: ""})
    with pytest.raises(InputError, match=r"envs\.runtime\.python\.posix: '\.\./python' is not inside"):
        find_runtime(found)


@pytest.mark.parametrize("python", [sys.executable, "/usr/bin/python3"], ids=["ours", "the system's"])
async def test_a_runtime_may_be_a_link_to_an_environment_elsewhere(sandbox, tmp_path, python):
    require((python := Path(python).resolve()).exists(), "python3 (apt-get install python3)")
    root = bundle(tmp_path, files={"std_code/main.py": "open('outputs/answer.txt', 'w').write('42')"})
    (root / "envs/runtime/.venv").rename(tmp_path / "shared")
    (root / "envs/runtime/.venv").symlink_to(tmp_path / "shared")
    (tmp_path / "manager").symlink_to(python.parents[1])
    (tmp_path / "shared/bin/python").unlink()
    (tmp_path / "shared/bin/python").symlink_to(tmp_path / "manager/bin" / python.name)
    assert (await validate(sandbox, bundle_task(root))).problems == ()


LENIENT = "import sys; open(sys.argv[sys.argv.index('--result') + 1], 'w').write('{\"status\": \"pass\"}')"
ANSWERS = "evaluation/reference_outputs/answer.txt"


@pytest.mark.parametrize(
    ("files", "valid", "said"),
    [
        ({"std_code/main.py": None, ANSWERS: "42\u00a0" + " " * 50_000}, True, ""),
        ({"std_code/main.py": None, ANSWERS: None}, True, "There is no reference"),
        ({"std_code/main.py": "1 / 0"}, False, "outputs/answer.txt does not exist"),
        ({"evaluation/data/answer.txt": "43"}, False, "failed metrics: exactness"),
        ({"evaluation/judge.py": LENIENT}, False, "the judge passes an empty submission"),
    ],
    ids=range(5),
)
async def test_validation(sandbox, tmp_path, files, valid, said):
    found = await validate(sandbox, bundle_task(bundle(tmp_path, files=files)))
    assert found.valid == valid, found
    assert said in " ".join((*found.problems, *found.notes))
