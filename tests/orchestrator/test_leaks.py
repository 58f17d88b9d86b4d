"""Nothing gets out through the provider, and no secret of a harness's gets into what is stored."""

import json
import subprocess

import pytest

from harness_evaluator.config import RunConfig
from harness_evaluator.config.run import secrets_of
from harness_evaluator.evaluator.judge_loop.run_folder import RunFolder
from harness_evaluator.masking import Secrets
from harness_evaluator.orchestrator.regrade import regrade
from tests.agents import ASK
from tests.gateway.rig import FakeProvider
from tests.loop.rig import SUBMIT, answer, bundle
from tests.support import FIX, IN_SHELL, cli, command, run, tiny_task
from tests.wire.replies import block, close, start, stream, text

SECRET = "tok_0123456789abcdefghij"
SEARCH = ASK.replace('"stream": True', '"tools": [{"type": "web_search_20250305"}], "stream": True')


@pytest.mark.parametrize(("network", "forwarded"), [("none", 1), ("packages", 1), ("open", 3)])
async def test_the_provider_reaches_outside_only_with_an_open_network(tmp_path, network, forwarded):
    tiny_task(tmp_path, **IN_SHELL)
    counts = SEARCH.replace("/v1/messages", "/v1/messages/count_tokens")
    async with FakeProvider() as fake:
        agent = command("a", f"{ASK}; {SEARCH}; {counts}; {FIX}")
        stored = await run(tmp_path, harnesses=[agent], models=fake.models, network=network)
    assert (len(fake.seen), stored.row().exit_class) == (forwarded, "pass")
    refused = [call.error for call in stored.calls() if call.state == "refused"]
    assert len(refused) == 3 - forwarded
    assert all("web_search_20250305" in error for error in refused)


async def test_a_harness_that_is_set_up_to_search_is_not_failed_for_it(tmp_path):
    async with FakeProvider() as fake:
        row = (await run(tmp_path, harnesses=[command("a", f"{SEARCH} && {FIX}")], models=fake.models)).row()
    assert (row.success, "`network: open`" in row.error_message) == (None, True)


@pytest.mark.parametrize(
    ("env", "hidden", "shown"),
    [
        ({"DB_PASSWORD": "correct horse"}, "correct horse", ""),
        ({"TRACKER": SECRET}, SECRET, ""),
        ({"EXTRA_HEADERS": f"Authorization: Bearer {SECRET}"}, SECRET, "Bearer"),
        ({"INDEX": "https://me:hunter2hunter2@example.invalid/simple"}, "hunter2hunter2", "example.invalid"),
        ({"PIN_KEY": "hunter2"}, "PIN_KEY=hunter2", ""),
        ({"SMALL_MODEL": "claude-haiku-4-5-20251001", "GIT_AUTHOR_NAME": "A Developer"}, None, ""),
        ({"PYTHON_KEYRING_BACKEND": "disabled"}, None, ""),
    ],
)
def test_what_counts_as_a_secret(env, hidden, shown):
    config = RunConfig(
        name="r", harnesses=[command("a", "true", env=env)], models=[{"name": "m", "provider": "scripted"}], tasks="*"
    )
    assert hidden in secrets_of(config) if hidden else not secrets_of(config)
    assert shown not in secrets_of(config)


async def test_a_secret_is_in_nothing_that_is_stored_or_exported(tmp_path):
    tiny_task(tmp_path, **IN_SHELL)
    bundle(tmp_path)
    tells = ASK.replace('"Hello"', 'os.environ["TRACKER_TOKEN"]')
    spill = f"env; env >&2; {tells}; printf '\\0%s' $TRACKER_TOKEN > data.bin; echo {SECRET} > notes.txt"
    in_loop = f"{spill}; mkdir {SECRET}; touch {SECRET}/{SECRET}; cd .."
    line = f"if cd outputs; then {in_loop}; {answer(42)}; {SUBMIT}; else {spill}; {FIX}; fi; exit 1"
    harnesses = [command("a", line, env={"TRACKER_TOKEN": SECRET})]
    async with FakeProvider() as fake:
        pieces = (text(SECRET[at : at + 5]) for at in range(0, len(SECRET), 5))
        fake.says(stream(start(input_tokens=9), block(type="text", text=""), *pieces, *close(output_tokens=9)))
        stored = await run(tmp_path, harnesses=harnesses, models=fake.models)
        assert SECRET.encode() in fake.seen[0].body
        await run(tmp_path, harnesses=harnesses, models=fake.models, repeats=2)
    assert [row.exit_class for row in stored.rows] == ["pass"] * 4
    database, cell = ["--db", tmp_path / "results.db"], stored.row(task_id="tiny", repeat=0).cell_id
    assert cli("report", "test", *database, "--output", tmp_path / "out").returncode == 0
    shown = cli("show", "test", cell, *database, "--json").stdout
    with stored.open() as store:
        attempt, calls = store.attempt("test", cell), store.calls.select("test")
        kept = [
            shown,
            repr(attempt),
            json.dumps(store.run("test").config),
            *(repr(store.calls.capture(c.id)) for c in calls),
        ]
        assert "a secret is masked" in (await regrade(store, "test")).refused["tiny"]
    assert f"TRACKER_TOKEN={'*' * len(SECRET)}" in attempt.stdout
    assert "GIT binary patch\n(left out" in attempt.diff
    assert not any(SECRET in each or SECRET[5:10] in each for each in kept)
    (tmp_path / "run.yaml").unlink()
    assert subprocess.run(["grep", "-rl", SECRET, tmp_path], capture_output=True).stdout == b""
    assert not list(tmp_path.rglob(SECRET))


def test_the_folder_of_a_killed_attempt_is_masked_when_the_next_begins(tmp_path):
    folder = RunFolder(tmp_path / "cell", alone=False, secrets=Secrets([SECRET]))
    folder.create()
    (folder.path / "logs/submitted").write_text(SECRET)
    folder.create()
    assert (tmp_path / "cell.1/logs/submitted").read_text() == "*" * len(SECRET)
