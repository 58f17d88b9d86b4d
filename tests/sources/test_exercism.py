import json

import pytest
from hypothesis import example, given, strategies as st

from harness_evaluator.sources.importers import exercism, import_entries, make_task
from harness_evaluator.sources.library import Library
from harness_evaluator.tasks.catalog import load_library
from tests.sources.project import write
from tests.support import cli, command, run

SPEC = """\
import { expect, test, xtest } from '@jest/globals';
import { double } from './double';
test('zero', () => expect(double(0)).toBe(0));
xtest('two', () => expect(double(2)).toBe(4));
"""


def exercise(track, name, stub, test, example, more=None):
    config = {"files": {"solution": [stub[0]], "test": [test[0]], "example": [example[0]]}, "blurb": "Twice."}
    files = {".meta/config.json": json.dumps(config), ".docs/instructions.md": "\ufeffDouble it.\r\n"}
    files |= {
        ".docs/hints.md": "SECRET",
        ".approaches/best.md": "SECRET",
        **dict([stub, test, example]),
        **(more or {}),
    }
    return write(track / "exercises/practice" / name, files)


@pytest.fixture
def polyglot(tmp_path):
    stub, answer = ("double.py", "def double(n):\n    pass"), (".meta/example.py", "def double(n):\n    return 2 * n\n")
    test = ("double_test.py", "from double import double\n\ndef test_two():\n    assert double(2) == 4\n")
    more = {".docs/introduction.md": "First.", ".docs/instructions.append.md": "Last."}
    exercise(tmp_path / "set/python", "double", stub, test, answer, more)
    write(tmp_path, {"set/python/config.json": '{"exercises": {"practice": [{"slug": "double", "difficulty": 9}]}}'})
    proof = (".meta/proof.ci.js", "import { TWO } from '../two';\nexport const double = (n) => TWO * n;\n")
    stub, helper = ("double.js", "export const double = () => 0;\n"), {"two.js": "export const TWO = 2;\n"}
    exercise(tmp_path / "set/javascript", "double", stub, ("double.spec.js", SPEC), proof, helper)
    return tmp_path / "set"


async def test_both_languages_import_and_the_answer_stays_hidden(tmp_path, polyglot):
    exercise(polyglot / "go", "double", ("a.go", ""), ("a_test.go", ""), (".meta/example.go", ""))
    write(polyglot, {"python/exercises/practice/broken/.meta/config.json": "{", "outside.py": ""})
    exercise(polyglot / "python", "outside", ("a.py", ""), ("a_test.py", ""), ("../../../../outside.py", ""))
    done = cli("tasks", "import", "exercism", polyglot, "--output", tmp_path / "library")
    assert "2. Skipped: 3." in done.stdout
    for complaint in (
        "double: not supported: tests in .go",
        "broken: .meta/config.json: Invalid",
        "outside: it has no",
    ):
        assert complaint in done.stderr
    task = load_library(tmp_path / "library")["python-double"]
    assert task.agent_timeout_seconds == 1800
    assert task.task_prompt.startswith("First.\n\nDouble it.\n\nLast.\n\nWrite your solution in double.py.")
    assert task.difficulty == "hard"
    look = command("look", "ls -A; touch NOTE")
    stored = await run(tmp_path, harnesses=[{"name": "oracle", "adapter": "oracle"}, look])
    assert [row.exit_class for row in stored.rows if row.harness == "oracle"] == ["pass", "pass"]
    assert stored.attempt("look", task_id="python-double").stdout.split() == [".git", "double.py"]
    assert stored.row("look", task_id="javascript-double").success == 0.5


def test_an_edited_task_is_replaced_only_by_force(tmp_path, polyglot):
    library = Library(tmp_path / "library")

    def outcomes(**options):
        entries = exercism.entries(polyglot / "python", show_tests=True)
        return [result.outcome for result in import_entries(entries, library, **options)]

    assert outcomes(only=["other"]) == []
    assert outcomes(only=["DOU*"]) == ["imported"]
    assert (library.folder / "files/python-double/double_test.py").exists()
    library.file_of("python-double").write_text("edited")
    assert outcomes() == ["present"]
    assert library.file_of("python-double").read_text() == "edited"
    assert outcomes(force=True) == ["imported"]
    assert list(load_library(library.folder)) == ["python-double"]


@given(st.text(st.sampled_from(" \t\n\r#-:'\"\\a1é\x85\x1b\u2028\ufeff😀")))
@example(" leading\n\ttab \n\n")
@example("\n\tfirst\n")
def test_any_text_survives_a_task_file(tmp_path_factory, text):
    library = Library(tmp_path_factory.mktemp("library"))
    library.write(make_task(id="a", name=text, task_prompt=text))
    task = load_library(library.folder)["a"]
    assert (task.name, task.task_prompt) == (text, text)


def test_a_patch_is_written_as_a_person_would_read_it(tmp_path):
    Library(tmp_path).write(make_task(id="a", name="A", task_prompt="Go.", test_patch="@@ -1 +1 @@\n \n+\tx \n"))
    assert "  test_patch: |\n    @@ -1 +1 @@\n     \n    +\tx \n" in (tmp_path / "a.yaml").read_text()
