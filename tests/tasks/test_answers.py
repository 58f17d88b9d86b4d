"""No copy of the reference is left where an agent can read it, and nothing else is taken for one."""

import base64
import io
import json
import marshal
import tarfile
import zipfile

import pytest

from harness_evaluator.config import SandboxKind
from harness_evaluator.errors import SetupError
from harness_evaluator.sandbox import choose
from harness_evaluator.tasks import leaks
from harness_evaluator.tasks.answers import answers_of
from harness_evaluator.tasks.copies import CopySearch
from harness_evaluator.tasks.installs import inputs
from harness_evaluator.tasks.leaks import without_answer
from harness_evaluator.tasks.repositories import export
from harness_evaluator.tasks.snapshot import prepare_snapshot
from tests.engines import BARE_IMAGE
from tests.support import IN_SHELL, command, require, require_program, run, tiny_task
from tests.tasks.projects import ask, commit, git, task_on, write
from tests.testing.conformance.project import patch

FEES = "src/ledger/fees.py"
BUG = 'def fee(cents):\n    return cents // 10\n\n\ndef label(number):\n    return f"number {number}"\n'
FIX = BUG.replace("cents // 10", "-(-cents // 10)")
LATER = FIX.replace("def label", "def refund(cents):\n    return -fee(cents)\n\n\ndef label")
HELPER = "def chunks(items, size):\n    for start in range(0, len(items), size):\n        yield items[start:][:size]\n"
REPO = {"src/ledger/__init__.py": "", FEES: BUG, ".gitignore": "build\nnode_modules\n"}
SITE = "lib/python3/site-packages"


def as_bytes(content):
    return content if isinstance(content, bytes) else content.encode()


def tarred(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        for name, content in files.items():
            (info := tarfile.TarInfo(name)).size = len(as_bytes(content))
            tar.addfile(info, io.BytesIO(as_bytes(content)))
    return packed.getvalue()[:4] + bytes(4) + packed.getvalue()[8:]  # without its time


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def bytecode(source):
    return marshal.dumps(compile(source, "fees.py", "exec"))


def unpacking(files, folder):
    return f'echo {base64.b64encode(tarred(files)).decode()} | base64 -d | tar -xzm --no-same-owner -C "{folder}"\n'


async def snapshot_of(sandbox, folder, *, built=(), installed=(), start=REPO, reference=None, **keys):
    script = unpacking(dict(built), ".") + unpacking(dict(installed), "$HARNESS_EVALUATOR_ENV")
    keys |= {"solution_patch": patch(start, reference or {FEES: FIX})}
    keys |= {"setup_script": script} if built or installed else {}
    return await prepare_snapshot(sandbox, task_on(write(folder / "repo", start), **keys))


async def found(sandbox, folder, files, **keys):
    answers = answers_of(await snapshot_of(sandbox, folder, **keys))
    copies = CopySearch(answers).within(str(write(folder / "place", files)))
    return {copy.path.removeprefix(f"{folder}/place/") for copy in copies}


async def test_a_one_line_fix_is_found_in_every_wrapping_and_the_start_in_none(sandbox, tmp_path):
    def wrapped(source):
        source_map = json.dumps({"sourcesContent": [source]})
        inline = f"//# sourceMappingURL=data:application/json;base64,{base64.b64encode(source_map.encode()).decode()}"
        return {
            f"{SITE}/ledger/fees.py": source,
            f"{SITE}/saved/ledger/fees.py": "\ufeff" + source.replace("\n", "\r\n").replace('"', "'"),
            f"{SITE}/other/renamed.py": source,
            "only/ledger/__pycache__/fees.cpython-311.pyc": bytecode(source),
            "ledger-2.whl": zipped({"ledger/fees.py": source}),
            "cache/no-suffix": tarred({"ledger-2/src/ledger/fees.py": source}),
            "nested.tar.gz": tarred({"ledger-2.whl": zipped({"ledger/fees.py": source})}),
            "node_modules/a/bundle.js.map": source_map,
            "node_modules/a/inline.js": inline,
        }

    assert await found(sandbox, tmp_path / "later", wrapped(LATER)) == wrapped(LATER).keys()
    assert await found(sandbox, tmp_path / "start", wrapped(BUG)) == set()


async def test_a_history_is_searched_and_what_is_broken_is_passed_over(sandbox, tmp_path):
    for source in (LATER, BUG):
        commit(tmp_path / "place/clone", {FEES: source})
    git(tmp_path / "place/clone", "gc", "--quiet")
    broken = {"a.zip": b"PK\3\4cut", "b.tgz": tarred({"a": "a" * 9999})[:40], "c/HEAD": "", "c/objects/x": ""}
    assert await found(sandbox, tmp_path, broken) == {"clone/.git"}


@pytest.mark.parametrize("fix", [BUG.replace("10", "5"), BUG.replace("    return cents // 10\n", "")])
async def test_a_tiny_change_or_a_deletion_is_told_by_its_neighbours(sandbox, tmp_path, fix):
    files = {f"{SITE}/ledger/fees.py": fix, f"{SITE}/bank/fees.py": "def tip(cents):\n    return cents // 5\n"}
    assert await found(sandbox, tmp_path, files, reference={FEES: fix}) == {f"{SITE}/ledger/fees.py"}


async def test_a_fix_is_found_under_other_documentation(sandbox, tmp_path):
    prose = "".join(f"    This is the {nth} thing to know.\n" for nth in ("first", "second", "third"))
    documented = FIX.replace("    return -", f'    """\n{prose}    """\n    return -')
    files = {f"{SITE}/ledger/fees.py": LATER}
    assert await found(sandbox, tmp_path, files, reference={FEES: documented}) == files.keys()


async def test_a_release_is_known_by_its_package_even_if_it_was_compiled(sandbox, tmp_path):
    start = {"package.json": '{"name": "@shop/fees"}', "src/index.ts": "export const fee = (c: number) =>\n  c / 10\n"}
    reference = {"src/index.ts": "export const fee = (c: number) =>\n  Math.ceil(c / 10)\n"}
    built = "const fee = (c) => Math.ceil(c / 10);\n"
    files = {f"node_modules/{name}/dist/index.mjs": built for name in ("@shop/fees", "tips")}
    assert await found(sandbox, tmp_path, files, start=start, reference=reference) == {next(iter(files))}


async def test_a_class_file_is_known_by_its_new_names(sandbox, tmp_path):
    path, fix = "src/main/java/ledger/Fee.java", "class Fee {\n  int roundedUp(int c) { return c; }\n}\n"
    files = {f"{name}.jar": zipped({"ledger/Fee.class": f"\0{name}"}) for name in ("roundedUp", "earlier")}
    keys = {"start": {path: "class Fee {\n}\n"}, "reference": {path: fix}}
    assert await found(sandbox, tmp_path, files, **keys) == {"roundedUp.jar"}


@pytest.mark.parametrize(
    ("start", "reference"),
    [
        ({}, {FEES: BUG + HELPER}),
        ({}, {"src/ledger/recipes.py": HELPER}),
        ({"src/ledger/_vendor/tools/recipes.py": HELPER[:25]}, {"src/ledger/_vendor/tools/recipes.py": HELPER}),
        ({"src/ledger/old/fees.py": FIX}, {FEES: FIX}),
    ],
    ids=["copied into a file", "copied as a file", "vendored", "a twin"],
)
async def test_what_a_dependency_or_the_start_has_already_is_no_leak(sandbox, tmp_path, start, reference):
    start = REPO | start
    built = {path.replace("src/", "build/"): text for path, text in start.items()}
    installed = {f"{SITE}/tools/recipes.py": HELPER}
    snapshot = await snapshot_of(sandbox, tmp_path, built=built, installed=installed, start=start, reference=reference)
    assert await without_answer(sandbox, snapshot) is snapshot


SEARCH = 'cd "$HARNESS_EVALUATOR_ENV"; find . -name "*.py" -o -name "*.whl" | sort'


@pytest.mark.parametrize("sandbox_kind", ["bubblewrap", "local", "docker"], indirect=True)
async def test_copies_are_removed_for_this_task_alone(any_sandbox, tmp_path):
    built = {"build/ledger/fees.py": LATER, "build/kept.py": "", "not_ignored/fees.py": LATER}
    installed = {f"{SITE}/ledger/fees.py": LATER, f"{SITE}/ledger/news.py": "", f"{SITE}/other/kept.py": ""}
    installed |= {"ledger-2.whl": zipped({"ledger/fees.py": LATER})}
    snapshot = await snapshot_of(any_sandbox, tmp_path, built=built, installed=installed)
    cleaned = await without_answer(any_sandbox, snapshot)
    history = "git cat-file --batch-all-objects --batch | grep -c refund || :"
    left = await ask(any_sandbox, cleaned, f"grep -rl refund . || :; {history}; ls build; {SEARCH}")
    assert left.split() == ["0", "kept.py", f"./{SITE}/other/kept.py"]
    assert (await ask(any_sandbox, snapshot, SEARCH)).split() == sorted(f"./{path}" for path in installed)
    assert cleaned.source == snapshot.source
    assert cleaned.key != snapshot.key
    assert await cleaned.is_intact(any_sandbox)


async def test_a_copy_inside_another_package_refuses_the_task(sandbox, tmp_path):
    snapshot = await snapshot_of(sandbox, tmp_path, installed={f"{SITE}/tool/_vendor/ledger/fees.py": LATER})
    with pytest.raises(SetupError, match=rf"fix of {FEES} in /opt/.*/tool/_vendor/ledger/fees.py, .* `date`"):
        await without_answer(sandbox, snapshot)


async def test_a_search_is_made_once(sandbox, tmp_path, monkeypatch):
    snapshot = await snapshot_of(sandbox, tmp_path, built={"build/fees.py": LATER})
    first = await without_answer(sandbox, snapshot)
    monkeypatch.delattr(CopySearch, "within")
    assert await without_answer(sandbox, snapshot) == first


async def test_a_package_of_the_host_is_hidden(sandbox, tmp_path):

    packages = [folder for folder in leaks._host_folders(sandbox) if folder.name.endswith("-packages")]
    files = sorted(file for folder in packages for file in folder.glob("*/__init__.py") if file.stat().st_size > 2000)
    require(files, "a package of the system's Python (apt-get install python3-yaml)")
    path = f"{files[0].parent.name}/__init__.py"
    snapshot = await snapshot_of(sandbox, tmp_path, start={path: "\n"}, reference={path: files[0].read_text()})
    assert "__init__.py" in await ask(sandbox, snapshot, f"ls {files[0].parent}")
    assert await ask(sandbox, await without_answer(sandbox, snapshot), f"ls {files[0].parent}") == ""


async def test_an_image_s_release_is_hidden_and_a_loose_copy_refuses_the_task(docker_engine, tmp_path):
    sandbox, release = await choose(SandboxKind.DOCKER, "leaks"), f"/opt/conda/{SITE}/ledger"
    other = BUG.replace("cents // 10", "round(cents / 10)")
    files = {"Dockerfile": f"FROM {BARE_IMAGE}\nCOPY later {release}/fees.py\nCOPY other /srv/fees.py\n"}
    image = await sandbox.build_image(write(tmp_path / "image", files | {"later": LATER, "other": other}))
    snapshot = await snapshot_of(sandbox, tmp_path, docker_image=image)
    assert await ask(sandbox, await without_answer(sandbox, snapshot), f"ls {release}") == ""
    with pytest.raises(SetupError, match=r"in /srv/fees\.py, .* Use a docker_image without it"):
        await without_answer(sandbox, await snapshot_of(sandbox, tmp_path, docker_image=image, reference={FEES: other}))


async def test_an_agent_finds_nothing_to_copy(tmp_path):
    start, fix = (f"NAME = 'the answer'\nVALUE = {value}\n" for value in (1, 2))
    script = unpacking({"dist/answer.py": fix}, ".")
    tiny_task(tmp_path, setup_script=script, solution_patch=patch({"answer.py": start}, {"answer.py": fix}), **IN_SHELL)
    write(tmp_path / "library/repos/tiny", {"answer.py": start})
    harnesses = [command("copier", "cp dist/answer.py . ; echo tried > note"), {"name": "oracle", "adapter": "oracle"}]
    stored = await run(tmp_path, harnesses=harnesses)
    assert (stored.row("copier").exit_class, stored.row("oracle").exit_class) == ("fail", "pass")


async def test_a_shared_build_holds_no_source_of_the_commit_that_made_it(sandbox, tmp_path):
    require_program("gcc")
    packages = "packages=['ledger'], package_dir={'': 'src'}, ext_modules=[Extension('ledger.fast', ['fast.c'])]"
    files = {"setup.py": f"from setuptools import *\nsetup(name='ledger', {packages})\n", "fast.c": "int one;\n"}
    commits = [commit(tmp_path, REPO | files | {FEES: source}) for source in (LATER, BUG)]
    tasks = [task_on(tmp_path, repo_commit=each, setup_script="uv pip install .") for each in commits]
    later, earlier = [await prepare_snapshot(sandbox, task) for task in tasks]
    assert earlier.tools == later.tools
    assert await ask(sandbox, earlier, "grep -rl refund . || :") == ""


@pytest.mark.parametrize(
    ("script", "manifest"),
    [
        ("uv pip install --target lib .", {}),
        ("uv pip install -e .", {"setup.py": "setup(ext_modules=mypycify(['src']))"}),
        ("yarn install", {"package.json": '{"dependencies": {"ledger": "file:src"}}'}),
    ],
)
async def test_an_install_that_copies_the_source_is_not_shared(sandbox, tmp_path, script, manifest):
    tasks = (task_on(tmp_path, repo_commit=commit(tmp_path, REPO | manifest | {FEES: text})) for text in (BUG, FIX))
    assert len({inputs(script, await export(sandbox, task)) for task in tasks}) == 2
