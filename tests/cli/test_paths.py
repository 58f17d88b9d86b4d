import sys

import pytest

from harness_evaluator.cli import main
from tests.support import run_file


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("gateway --port 0 --db library", "library: is a folder"),
        ("tasks list --library ~typo/tasks", "start with ~/"),
        ("calibrate --provider scripted --save ~typo/a.json", "start with ~/"),
        ("calibrate --provider antropic", "--provider: unknown value"),
        ("init --filename ~typo/run.yaml", "start with ~/"),
        (f"results --db {'a' * 300}", "Check the path"),
        ("run run.yaml", "HARNESS_EVALUATOR_CACHE"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_path_or_value_is_bad_input(tmp_path, monkeypatch, capsys, line, said):
    file = run_file(tmp_path, sandbox="local")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HARNESS_EVALUATOR_CACHE", str(file / "cache"))
    monkeypatch.setattr(sys, "argv", ["harness-evaluator", *line.split()])
    monkeypatch.setattr("harness_evaluator.cli.views.progress.show_logs", lambda _: None)  # it would outlive the test
    with pytest.raises(SystemExit) as ending:
        main()
    assert ending.value.code == 2
    assert said in capsys.readouterr().err
