import json
import tomllib

import pytest

from harness_evaluator.sandbox import File
from harness_evaluator.tasks.snapshot import prepare_snapshot
from harness_evaluator.testing.clean_room import clean_room
from harness_evaluator.testing.console import read_counts
from harness_evaluator.testing.runners.base import read_junit, read_lines
from harness_evaluator.testing.suite import by_name
from tests.support import new_file
from tests.tasks.projects import task_on, write

PYPROJECT = '[project]\nname = "a"\n[tool.pytest.ini_options]\naddopts = "-q"\n'
FILES = {
    "pyproject.toml": PYPROJECT,
    "package.json": '{"scripts": {"test": "jest"}}',
    "Makefile": "check:\n\ttrue\n",
    "queue.py": "",
    "web/test/client.py": "",
    "web/forms/tests/test_forms.py": "",
    "web/forms/tests/helpers.py": "",
    "web/forms/tests/shared.py": "",
}


@pytest.fixture
async def snapshot(sandbox, tmp_path):
    keys = {"test_patch": new_file("checks/hidden.txt", "x"), "expected_files": ["web/forms/tests/shared.py"]}
    return await prepare_snapshot(sandbox, task_on(write(tmp_path, FILES), test_command="make check", **keys))


async def test_what_is_set_aside_and_what_is_source(snapshot):
    aside = "web/forms/tests/helpers.py tests/data.json web/conftest.py web/tox.ini sitecustomize.py json/__init__.py"
    aside += " src/pytest.py _pytest.so pluggy web/a.spec.ts web/__mocks__/fs.js jest.config.js .env Makefile"
    aside += " checks/hidden.txt a_test.go src/FormTest.java web checks"
    source = "web/test/client.py web/forms/tests/shared.py queue.py src/json.py web/json.py contest.py latest.py"
    source += " checks/other.txt .env.example docs/testing.md tsconfig.json pytest_notes.md"
    paths = (*aside.split(), *source.split())
    assert [path for path in paths if clean_room(snapshot, {path: File(b"x")}).neutralised] == aside.split()


async def test_only_the_test_settings_of_a_shared_file_are_guarded(snapshot):
    def graded(path, text):
        return clean_room(snapshot, {path: File(text.encode())}).files[path].content.decode()

    renamed = PYPROJECT.replace('"a"', '"b"')
    assert graded("pyproject.toml", renamed) == renamed
    assert tomllib.loads(graded("pyproject.toml", renamed.replace("-q", "-k easy"))) == tomllib.loads(renamed)
    assert graded("setup.cfg", "[tool:pytest]\naddopts = -x\n[metadata]\nname = b\n") == "[metadata]\nname = b\n"
    assert graded("pyproject.toml", "[[[") == PYPROJECT
    package = graded("package.json", '{"type": "module", "scripts": {"test": "true"}, "jest": {}}')
    assert json.loads(package) == {"type": "module", "scripts": {"test": "jest"}}


@pytest.mark.parametrize(
    ("output", "passed", "total"),
    [
        ("printed: 99 passed\n== 1 failed, 3 passed, 2 errors in 0.1s ==", 3, 6),
        ("found 3 errors\n== 4 passed in 0.1s ==", 4, 4),
        ("Ran 5 tests in 0.001s\n\nFAILED (failures=1, errors=1)", 3, 5),
        ("Ran 2 tests in 0.001s\n\nOK", 2, 2),
        (" 7 pass\n 1 fail\nRan 8 tests across 2 files.", 7, 8),
        ("\x1b[32m2 passing\x1b[0m\n1 failing", 2, 3),
        ("1..3\nok 1 a\nnot ok 2 b\nok 3 # SKIP later", 1, 3),
        ("4 examples, 1 failure", 3, 4),
        ("OK (2 tests, 5 assertions)", 2, 2),
        ("67% tests passed, 1 tests failed out of 3", 2, 3),
        ("  Total:     4\n  Passed:    3\n  Skipped:   0", 3, 4),
        ("all is well", 0, 0),
    ],
)
def test_console_formats(output, passed, total):
    statuses = [status for _, status in read_counts(output)]
    assert (statuses.count("passed"), len(statuses)) == (passed, total)


def test_a_later_word_cannot_undo_a_failure_and_rubbish_is_no_result():
    lines = b'["a", "failed"]\n["a", "passed"]\n7\n["b", "fine"]\n' + b"[" * 10_000 + b'\n["c", "pas'
    assert by_name(read_lines(lines)) == {"a": ["failed", "passed"]}
    assert list(read_junit(b"<testsuite><testcase name='a'/>")) == []
