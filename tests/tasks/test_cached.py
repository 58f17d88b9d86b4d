"""What the cache has lost is made again."""

import os

import pytest

from harness_evaluator.errors import SetupError
from harness_evaluator.sandbox import files
from harness_evaluator.tasks.snapshot import prepare_snapshot
from tests.tasks.projects import ask, commit, task_on


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    commit(tmp_path / "home", {"a": "of a repository that the cache lies in"})
    monkeypatch.setenv("HARNESS_EVALUATOR_CACHE", str(tmp_path / "home/cache"))
    return tmp_path / "home/cache"


def truncate(path):
    path.chmod(0o644)
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize("damage", [files.remove, truncate])
@pytest.mark.parametrize(
    "pattern", ["files/a", "files/.git/objects/pack/*.pack", "files/.git/refs/heads/main", "*.json"]
)
async def test_a_tree(sandbox, tmp_path, cache, pattern, damage):
    commit(tmp_path / "repo", {"a": "whole\n"})
    first = await prepare_snapshot(sandbox, task_on(tmp_path / "repo"))
    assert await first.is_intact(sandbox)
    (file,) = cache.glob(f"trees/*/{pattern}")
    damage(file)
    second = await prepare_snapshot(sandbox, task_on(tmp_path / "repo"))
    assert await ask(sandbox, second, "cat a; git show HEAD:a") == "whole\nwhole"
    assert (await first.is_intact(sandbox), await second.is_intact(sandbox)) == (False, True)


@pytest.mark.parametrize("damage", [files.remove, truncate])
@pytest.mark.parametrize("pattern", ["objects/pack/*.pack", "objects/pack/*.idx", "HEAD", "packed-refs"])
async def test_a_clone(sandbox, tmp_path, cache, pattern, damage):
    commit(tmp_path / "repo", {"a": "whole\n"})
    task = task_on(f"file://{tmp_path}/repo")
    await prepare_snapshot(sandbox, task)
    files.remove(cache / "trees")
    (file,) = cache.glob(f"clones/*/{pattern}")
    damage(file)
    assert (await prepare_snapshot(sandbox, task)).tree.read("a").content == b"whole\n"


async def test_a_commit_that_does_not_exist_is_no_reason_to_clone_again(sandbox, tmp_path):
    commit(tmp_path / "repo", {"a": "whole\n"})
    notes, url = [], f"file://{tmp_path}/repo"
    await prepare_snapshot(sandbox, task_on(url))
    with pytest.raises(SetupError, match="nowhere"):
        await prepare_snapshot(sandbox, task_on(url, repo_commit="nowhere"), on_progress=notes.append)
    assert notes == []
