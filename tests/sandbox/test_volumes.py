"""Conformance: a cached volume that has been damaged is filled again."""

import subprocess

import pytest

from harness_evaluator.sandbox import BoxSpec, File, Mount, cache_dir
from tests.engines import BARE_IMAGE
from tests.sandbox.probes import output, shell

CONTENT = {"package/code.py": b"whole", "package/__pycache__/code.pyc": b"compiled", "other": b"other"}


async def fill(box):
    await box.write({f"/opt/made/{name}": File(content) for name, content in CONTENT.items()})
    await box.write({"/opt/made/link": File(b"nowhere", symlink=True)})


@pytest.fixture
def change(engine):
    """Runs a script in a volume, from outside every box."""

    def run(volume, script):
        if engine:
            options = ("--rm", "--network=none", f"--volume={volume.name}:/made", "--workdir=/made")
            engine("run", *options, BARE_IMAGE, "sh", "-ec", script)
        else:
            subprocess.run(["sh", "-ec", script], cwd=cache_dir() / "volumes" / volume.name, check=True)

    return run


@pytest.mark.parametrize("damage", ["rm -r package", "truncate -s 2 package/code.py", "rm link"])
@pytest.mark.parametrize("sandbox_kind", ["local"], indirect=True)
async def test_each_kind_of_damage_is_seen(any_sandbox, built, change, damage):
    (volume,) = await built(fill)
    change(volume, damage)
    assert not await any_sandbox.is_intact(volume)


@pytest.mark.parametrize("damage", ["rm ../0.json", "truncate -s 9 ../0.json", "rm -r ../0"])
@pytest.mark.parametrize("sandbox_kind", ["local"], indirect=True)
async def test_a_volume_without_its_listing_or_its_folder_is_not_trusted(any_sandbox, built, change, damage):
    (volume,) = await built(fill)
    change(volume, damage)
    assert not await any_sandbox.is_intact(volume)
    assert await built(fill) != (volume,)


async def test_a_damaged_volume_is_filled_again_but_not_under_a_box(any_sandbox, engine, built, change):
    (volume,) = await built(fill)
    change(volume, "rm -r package/__pycache__; touch added; echo grown >> other")
    assert await built(fill) == (volume,)

    async with any_sandbox.open(BoxSpec(mounts=(Mount(volume, "/opt/made"),))) as box:
        change(volume, "rm package/code.py")
        assert not await any_sandbox.is_intact(volume)
        (again,) = await built(fill)
        assert await output(box, shell("ls", cwd="/opt/made")) == "added\nlink\nother\npackage"
    assert [await any_sandbox.is_intact(each) for each in (volume, again)] == [False, True]
    async with any_sandbox.open(BoxSpec(mounts=(Mount(again, "/opt/made"),))) as box:
        assert await box.read("/opt/made/package/code.py", 10) == b"whole"

    assert await built(fill) == (again,)
    left = engine("volume", "ls", "--quiet").split() if engine else cache_dir().glob("volumes/*/0")
    assert not [name for name in left if str(name).endswith(volume.name)]
