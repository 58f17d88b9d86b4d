import pytest

from harness_evaluator.sandbox import cache_dir, choose


@pytest.mark.parametrize(
    ("named", "exists", "mode"),
    [(False, False, 0o700), (False, True, 0o700), (True, False, 0o700), (True, True, 0o755)],
)
async def test_the_cache_is_its_owners_alone_unless_they_made_and_named_it(monkeypatch, tmp_path, named, exists, mode):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("HARNESS_EVALUATOR_CACHE", str(tmp_path / "named") if named else "")
    if exists:
        cache_dir().mkdir(parents=True)
        cache_dir().chmod(0o755)
    await choose("local", "test")
    assert cache_dir().stat().st_mode & 0o777 == mode
