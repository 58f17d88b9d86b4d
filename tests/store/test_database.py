import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from harness_evaluator.config import RunConfig, TaskTrack
from harness_evaluator.errors import InputError
from harness_evaluator.records import (
    JUDGE_PHASE,
    Attempt,
    Call,
    CallState,
    Cell,
    ExitClass,
    Phase,
    StopReason,
    Trace,
    Verdict,
)
from harness_evaluator.store import Store, schema
from harness_evaluator.store.journal import Journal
from harness_evaluator.store.totals import derive_row
from harness_evaluator.wire import Api, Usage

CELL = Cell("run", "pi", "model", "task", TaskTrack.SWE, 0)
CONFIG = RunConfig(
    name="run",
    harnesses=[{"name": "pi", "adapter": "pi", "env": {"DOCS_TOKEN": "hunter2", "MAX_OUTPUT_TOKENS": "9"}}],
    models=[{"name": "model", "provider": "scripted"}],
    tasks=["task"],
)
PASSED = Attempt(
    CELL,
    2,
    StopReason.FINISHED,
    ExitClass.PASS,
    verdict=Verdict(True, 1.0, "success"),
    diff="caf\udce9",
    phases=(Phase("work", "model", StopReason.FINISHED, 3.0),),
)


def call(attempt=2, phase="work", usd=1.0, at=0.0, **fields):
    known = {"state": CallState.COMPLETE, "usage": Usage(10, 1), "cost_usd": usd, "spend_usd": usd, "latency_ms": 1000}
    return Call(
        "id", Trace("run", CELL.id, attempt, phase), None, "openai", Api.CHAT, "POST", "/", at, **known | fields
    )


def test_a_new_database_is_private_versioned_and_in_wal_mode(tmp_path):
    with Store.open(tmp_path / "new/results.db", create=True) as store:
        pragmas = [
            store.connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("journal_mode", "user_version")
        ]
        assert pragmas == ["wal", schema.FORMAT_VERSION]
        assert {file.stat().st_mode & 0o777 for file in (tmp_path / "new").iterdir()} == {0o600}


@pytest.mark.parametrize("kind", ["database", "text"])
def test_another_tools_file_is_refused_untouched(tmp_path, kind):
    path = tmp_path / "theirs.db"
    if kind == "text":
        path.write_text("notes\n" * 1000)
    else:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("CREATE TABLE run_results (cell_id)")
    before = path.read_bytes()
    with pytest.raises(InputError, match="not a database of this tool"), Store.open(path, create=True):
        pass
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_an_older_format_is_migrated_and_a_newer_one_refused(tmp_path, monkeypatch):
    with Store.open(tmp_path / "a.db", create=True) as store:
        Journal(store, "run").plan(CONFIG, [CELL])
    with monkeypatch.context() as later:
        later.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, "UPDATE runs SET description = 'migrated'"))
        later.setattr(schema, "FORMAT_VERSION", schema.FORMAT_VERSION + 1)
        with Store.open(tmp_path / "a.db") as store:
            assert store.run("run").description == "migrated"
    with pytest.raises(InputError, match="Upgrade"), Store.open(tmp_path / "a.db"):
        pass


def test_an_attempt_reads_back_whole_and_secrets_are_not_stored(tmp_path):
    with Store.open(tmp_path / "a.db", create=True) as store:
        journal = Journal(store, "run")
        journal.plan(CONFIG, [CELL])
        journal.record(PASSED)
        assert store.attempt("run", CELL.id) == PASSED
        assert store.run("run").config["harnesses"][0]["env"] == {"DOCS_TOKEN": "(hidden)", "MAX_OUTPUT_TOKENS": "9"}


def test_a_login_in_a_variable_is_not_stored(tmp_path):
    env = {"HTTPS_PROXY": "http://me:p@ss@proxy:3128", "ANTHROPIC_CUSTOM_HEADERS": "x-key: 1", "GITHUB_PAT": "1"}
    config = CONFIG.model_copy(update={"harnesses": (CONFIG.harnesses[0].model_copy(update={"env": env}),)})
    with Store.open(tmp_path / "a.db", create=True) as store:
        Journal(store, "run").plan(config, [CELL])
        assert list(store.run("run").config["harnesses"][0]["env"].values()) == [
            "http://(hidden)@proxy:3128",
            *["(hidden)"] * 2,
        ]


def test_a_message_that_names_a_file_in_latin_1_is_stored(tmp_path):
    with Store.open(tmp_path / "a.db", create=True) as store:
        Journal(store, "run").record(replace(PASSED, message="caf\udce9.py"))
        assert store.row("run", CELL.id).error_message == "caf?.py"


def test_figures_are_the_final_attempts_and_spend_is_every_attempts():
    row = derive_row(PASSED, [call(1, usd=4), call(usd=1), call(usd=2, at=0.5), call(phase=JUDGE_PHASE, usd=8)])
    assert (row.total_cost, row.judge_cost, row.spend_usd) == (3, 8, 15)
    assert (row.input_tokens, row.num_api_calls, row.latency_ms, row.provider_ms) == (20, 2, 3000, 1500)


def test_unknown_is_not_zero():
    lost = call(state=CallState.UNKNOWN, usage=None, cost_usd=None)
    assert (derive_row(PASSED, [lost]).input_tokens, derive_row(PASSED, [lost]).total_cost) == (None, None)
    assert derive_row(PASSED, [call(), call(cost_usd=None)]).total_cost is None
    assert derive_row(PASSED, [call(), lost]).usage_partial


def test_cell_ids_are_safe_and_keep_models_apart():
    ids = {Cell("run", "pi", model, "task", TaskTrack.SWE, 0).id for model in ("a/b", "a:b", "a-b")}
    assert len(ids) == 3
    assert not set("/:") & set("".join(ids))
