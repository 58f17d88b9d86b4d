import codecs
from pathlib import Path

import pytest

from harness_evaluator.config import Provider, RunConfig, SandboxKind, TaskDifficulty, TaskTrack
from harness_evaluator.config.ignored import IGNORED
from harness_evaluator.errors import InputError, nearest
from harness_evaluator.providers import backend_for
from harness_evaluator.wire import Api

CLEAN = """\
name: trial
harnesses:
  - name: pi
    adapter: pi
    version: 1.10
models:
  - name: vendor/model:free
    provider: openai
tasks: ["*"]
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "run.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return RunConfig.from_yaml(tmp_path / "run.yaml")

    return load


def test_defaults(load):
    config = load(CLEAN)
    assert (config.repeats, config.parallel_runs, config.budget_usd, config.sandbox) == (5, 1, None, SandboxKind.AUTO)
    assert config.harnesses[0].version == "1.10"
    assert config.models[0].name == "vendor/model:free"
    assert backend_for(config.models[0]).key_variable == "OPENAI_API_KEY"
    assert list(config.notices()) == []


@pytest.mark.parametrize(
    "typed",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace("provider: openai", "Provider: OpenAI").replace("adapter: pi", "adapter: Pi"),
        CLEAN.replace('["*"]', '"*"'),
        CLEAN.replace("models:", "  -\nmodels:") + "budget_usd:\n",
    ],
    ids=["bom", "utf-16", "crlf", "blank rows", "letter case", "one task", "blank values"],
)
def test_a_file_as_people_save_it_means_the_same(load, typed):
    assert load(typed).model_dump() == load(CLEAN).model_dump()


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (CLEAN + "repeat: 3", ["'repeat'", "Did you mean 'repeats'?"]),
        (CLEAN + "repeats: -1", ["repeats:", "greater than or equal to 1"]),
        (CLEAN + "repeats: yes", ["repeats:", "expected a number"]),
        (CLEAN + "budget_usd: .nan", ["budget_usd:"]),
        (CLEAN + "budget_usd: $5", ["budget_usd:", "'$5'"]),
        (CLEAN + "sandbox: bublewrap", ["sandbox:", "Did you mean 'bubblewrap'?"]),
        (CLEAN + "tracks: [open]", ["tracks:", "open_ended"]),
        (CLEAN + "limits: {memory: 5}", ["limits:", "Did you mean 'memory_mb'?"]),
        (CLEAN + "name: again", ["line 10", "'name' is given twice"]),
        (CLEAN.replace("openai", "opnai"), ["models[0].provider:", "Did you mean 'openai'?"]),
        (CLEAN.replace("trial", "../up"), ["name:", "not a valid name"]),
        (CLEAN.replace('["*"]', "[]"), ["tasks:", "empty"]),
        (CLEAN.replace('["*"]', "*"), ["line 9", "put quotes"]),
        (CLEAN.replace("models:", "  - {name: pi, adapter: omp}\nmodels:"), ["two entries are named 'pi'"]),
        (CLEAN.replace("openai", "openai\n    auth_mode: claude_oauth"), ["needs `provider: anthropic`"]),
        (CLEAN.replace("openai", "openai\n    base_url: localhost:4000"), ["base_url:", "http://"]),
        (CLEAN.replace("openai", "openai\n    base_url: http://127.0.0.1:80a"), ["base_url:", "port"]),
        (CLEAN + "results_db: ~results/a.db", ["results_db:", "start with ~/"]),
        (CLEAN + "description: yes", ["description:", "in quotes"]),
        (CLEAN + "limits: {memory_mb: 4G}", ["limits.memory_mb:", "no unit"]),
        (CLEAN + "repeats: !!bool x", ["repeats:", "whole number"]),
        (CLEAN + "---\nname: other", ["line 10", "second document"]),
        (f"```yaml\n{CLEAN}```", ["line 1", "code fence"]),
        (CLEAN.replace("name: trial", "name:\N{NO-BREAK SPACE}trial"), ["no-break space"]),
        ("hello", ["expected `key: value` lines"]),
        ("", ["empty"]),
        (b"name: caf\xe9", ["UTF-8"]),
    ],
)
def test_a_mistake_is_named_with_its_file_and_remedy(load, content, said):
    with pytest.raises(InputError) as error:
        load(content)
    for words in ["run.yaml", *said]:
        assert words in str(error.value)


def test_a_pasted_key_is_not_repeated(load):
    with pytest.raises(InputError, match="name of an environment variable") as error:
        load(CLEAN.replace("openai", "openai\n    api_key_env: sk-pasted-by-mistake"))
    assert "pasted" not in str(error.value).rpartition("run.yaml")[2]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60)), "aliases"),
        ("a: &a [*a]", "aliases"),
        ("[" * 40 + "]" * 40, "nested more than 32"),
        ("[" * 100_000, "nest"),
        ("#" * (33 * 2**20), "larger than 32 MB"),
    ],
    ids=["doubling", "endless", "deep", "deeper", "large"],
)
def test_yaml_without_bounds_is_refused(load, content, said):
    with pytest.raises(InputError, match=said):
        load(content)


def test_keys_that_are_needless_here_get_a_notice_each(load):
    older = "gateway_port: 8877\nworkdir: ./work\ndocker_image: example.test/harness-evaluator-runner:latest\n"
    notices = list(load(CLEAN + older).notices())
    assert [notice.split()[0] for notice in notices] == ["gateway_port", "workdir", "docker_image"]


def test_ignored_keys_of_entries_get_a_notice_and_are_not_stored():
    harness = {"name": "a", "adapter": "noop", "Observability-Tier": "full"}
    models = [{"name": name, "provider": "openai", "config": config} for name, config in (("a", {"n": 1}), ("b", {}))]
    config = RunConfig(name="r", harnesses=[harness], models=models, tasks=["*"], run_as_user=None)
    assert [line.partition(" is ignored")[0] for line in config.notices()] == ["observability_tier", "A model's config"]
    assert not list(RunConfig.parse(config.model_dump(mode="json"), "stored").notices())


def test_the_migration_page_names_all_that_is_ignored():
    page = (Path(__file__).parents[2] / "docs" / "migrating.md").read_text()
    assert [name for names in IGNORED.values() for name in names if f"{name}`" not in page] == []


@pytest.mark.parametrize(
    ("typed", "valid"),
    [
        *((typed, "allowed_tools") for typed in ("disallowed_tools", "DisalowedTools", "not_allowed_tools")),
        *((typed, "allowed_tools") for typed in ("denied_tools", "blocked_tools", "excluded_tools")),
        ("allowed_tools", "disallowed_tools"),
        ("enabled", "disabled"),
        ("min_turns", "max_turns"),
        ("no-network", "network"),
        ("exclude", "include"),
        ("output_tokens", "input_tokens"),
        ("dangerously_allow_permissions", "dangerously_skip_permissions"),
    ],
)
def test_the_opposite_is_never_suggested(typed, valid):
    assert nearest(typed, [valid]) == f"Choose from: {valid}."


@pytest.mark.parametrize(
    ("typed", "valid"),
    [("disbaled", "disabled"), ("nop", "noop"), ("disk", "disk_mb"), ("inptu", "input"), ("descripton", "description")],
)
def test_a_typo_that_starts_like_a_negation_is_still_corrected(typed, valid):
    assert nearest(typed, [valid]) == f"Did you mean {valid!r}?"


def test_an_endpoint_and_filters_are_read_loosely(load):
    endpoint = "openai\n    base_url: http://127.0.0.1:4000/v1/\n    apis: [Anthropic-Messages, chat_completions]"
    config = load(CLEAN.replace("openai", endpoint) + "tracks: Open-Ended\ndifficulties: [EASY, hard]")
    assert config.models[0].provider is Provider.OPENAI
    assert config.models[0].base_url == "http://127.0.0.1:4000"
    assert backend_for(config.models[0]).endpoint_apis == (Api.MESSAGES, Api.CHAT)
    assert config.tracks == (TaskTrack.OPEN_ENDED,)
    assert config.difficulties == (TaskDifficulty.EASY, TaskDifficulty.HARD)
