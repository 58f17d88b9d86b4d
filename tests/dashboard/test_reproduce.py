"""The run file that the Reproduce tab gives, taken from the page and run."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from harness_evaluator.config import RunConfig
from harness_evaluator.errors import InputError
from harness_evaluator.orchestrator import make_plan
from harness_evaluator.orchestrator.resume import fingerprints_of
from harness_evaluator.reporting.reproduce import reproducing_file
from harness_evaluator.store import Store
from harness_evaluator.store.journal import Journal
from harness_evaluator.store.run_files import pairs_of
from harness_evaluator.stored_runs.joined_run_file import joined_run_file
from tests.support import FIX, IN_SHELL, cli, command, run_file, tiny_task

SECRET = "tok9f8e7d6c5b4a39281706"
PROXY = "http://me:long-password@proxy.test:3128"
MODELS = [{"name": name, "provider": "scripted"} for name in ("claude-sonnet-5", "claude-haiku-4-5")]


def outcomes(database, run):
    with Store.read(database) as store:
        return {row.cell_id: row.exit_class for row in store.rows(run)}


def test_the_file_is_refused_until_its_secrets_are_back_and_then_runs_every_cell(page, serve, tmp_path):
    for task in ("first", "second"):
        tiny_task(tmp_path, id=task, **IN_SHELL)
    keyed = command("keyed", f'test "$DOCS_TOKEN" = {SECRET} && {FIX}', env={"DOCS_TOKEN": SECRET, "VIA": PROXY})
    assert cli("run", run_file(tmp_path, harnesses=[keyed], models=MODELS[:1], tasks=["first"])).returncode == 0
    later = run_file(tmp_path, harnesses=[command("plain", FIX)], models=MODELS[1:], tasks=["sec*"])
    assert cli("run", later).returncode == 0
    database, again = tmp_path / "results.db", tmp_path / "again.yaml"
    with serve(database) as url:
        page.goto(f"{url}/run/test/reproduce")
        text = page.locator("#run-file").inner_text().replace("name: test\n", "name: again\n")
    assert SECRET not in text and "long-password" not in text

    again.write_text(text)
    refused = cli("run", again)
    assert refused.returncode == 2
    assert all(f"harness keyed: {key}" in refused.stderr for key in ("env.DOCS_TOKEN", "env.VIA", "config.command"))

    filled = text.replace("http://(hidden)@", "http://me:long-password@").replace("(hidden secret)", SECRET)
    again.write_text(filled.replace("(hidden)", SECRET))
    assert cli("run", again).returncode == 0
    first, second = outcomes(database, "test"), outcomes(database, "again")
    assert list(first.values()) == ["pass"] * 2 and first.items() < second.items()
    assert len(second) == 4, "Each harness has both tasks, and only its own model."


def store_plan(folder, **keys):
    """As a run that has begun each of its cells."""
    plan = make_plan(RunConfig.from_yaml(run_file(folder, **keys)))
    with Store.open(folder / "results.db", create=True) as store:
        journal = Journal(store, "test")
        journal.plan(plan.config, plan.cells, plan.skipped, fingerprints_of(plan))
        for cell in plan.cells:
            journal.begin(cell)
    return plan


def file_of(database, run="test"):
    with Store.open(database) as store:
        return reproducing_file(store, store.run(run), store.rows(run))


def as_an_earlier_release_stored_it(database):
    with Store.open(database) as store, store.connection as db:
        db.execute("UPDATE runs SET config = ?", [json.dumps(store.run("test").config).replace("(hidden)@", "")])


def test_entries_that_an_earlier_release_dropped_are_rebuilt_with_the_same_fingerprints(tmp_path):
    tiny_task(tmp_path, **IN_SHELL)
    gone = [command("gone", FIX, without=["answer.py"]), {"name": "pi", "adapter": "pi"}]
    before = store_plan(tmp_path, harnesses=gone, models=[MODELS[0] | {"effort": "high"}])
    store_plan(tmp_path, models=MODELS[1:])
    as_an_earlier_release_stored_it(tmp_path / "results.db")
    text = file_of(tmp_path / "results.db")
    after = make_plan(RunConfig.parse(yaml.safe_load(text), "the page"))
    assert "rebuilt" in text and after.harnesses["pi"].version == before.version_of("pi")
    assert [each for each in fingerprints_of(before) if each not in fingerprints_of(after)] == []
    assert {cell.id for cell in after.cells} == set(outcomes(tmp_path / "results.db", "test"))


def test_whatever_an_earlier_release_did_not_store_is_refused(tmp_path):
    (tmp_path / "notes.md").write_text("Notes")
    gone = command("gone", FIX, env={"LEVEL": "1"}, files={"NOTES.md": str(tmp_path / "notes.md")})
    store_plan(tmp_path, harnesses=[gone], models=[MODELS[0] | {"base_url": "http://127.0.0.1:9"}])
    headed = MODELS[1] | {"base_url": "http://127.0.0.1:9?key=1", "headers": {"X-Key": SECRET}}
    store_plan(tmp_path, harnesses=[command("kept", FIX, env={"VIA": PROXY})], models=[headed])
    as_an_earlier_release_stored_it(tmp_path / "results.db")
    with pytest.raises(InputError) as refusal:
        make_plan(RunConfig.parse(yaml.safe_load(file_of(tmp_path / "results.db")), "the page"))
    assert [line.strip() for line in str(refusal.value).splitlines()[1:-1]] == [
        "harness kept: env.VIA",
        "harness gone: env.ITS_VARIABLES",
        "harness gone: files.its-files",
        "model claude-haiku-4-5: headers.X-Key",
        "model claude-haiku-4-5: base_url",
        "model claude-sonnet-5: headers.Its-Headers",
        "model claude-sonnet-5: base_url",
    ]


def test_a_run_of_the_first_format_gives_a_file_and_names_its_old_defaults(tmp_path):
    database = shutil.copy(Path(__file__).parents[1] / "store/format-1.db", tmp_path)
    with Store.open(database) as store:
        run = store.runs()[0].name
        rows = store.rows(run)
    text = file_of(database, run)
    config = RunConfig.parse(yaml.safe_load(text), "the page")
    assert set(config.tasks) == {row.task_id for row in rows} and "{agent_timeout_seconds: 600}" in text.replace(
        "\n#", ""
    )
    assert {harness.name for harness in config.harnesses} == {row.harness for row in rows}


def test_two_stored_run_files_merge_into_one_with_the_arms_of_both(tmp_path):
    earlier, later = (
        RunConfig.from_yaml(run_file(tmp_path, **keys)).model_dump(mode="json")
        for keys in (
            {"harnesses": [command("a", FIX)], "models": MODELS[:1], "tasks": ["one"], "repeats": 3, "tracks": "swe"},
            {"harnesses": [command("b", FIX)], "models": MODELS, "tasks": ["two"]},
        )
    )
    rows = [SimpleNamespace(task_id=task) for task in ("one", "two")]
    merged = joined_run_file(earlier, later, rows, set(), loops_are_theirs=False)
    config = RunConfig.parse(merged, "the merge")
    assert pairs_of(merged) == pairs_of(earlier) | pairs_of(later)
    assert (config.tasks, config.repeats, config.tracks) == (("one", "two"), 3, ())
