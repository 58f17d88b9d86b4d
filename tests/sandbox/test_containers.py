"""What only Docker and Podman do: images, and faults of the engine."""

import asyncio
import secrets

import pytest

from harness_evaluator.adapters.registry import get_adapter_class
from harness_evaluator.config import Limits
from harness_evaluator.errors import SandboxError, SetupError
from harness_evaluator.sandbox import BoxSpec, Command, File, Mount, choose
from harness_evaluator.sandbox.base import MAX_DOWNLOAD_BYTES, TOOLS
from harness_evaluator.sandbox.cache import digest, locked
from harness_evaluator.sandbox.containers.images import RUNNER_FOLDER, runner_tag
from harness_evaluator.sandbox.install import BUN_VERSION, npm_package
from tests.engines import BAKED, BARE_IMAGE
from tests.sandbox.probes import containers, long_sleep, output, shell, sleepers, until

only_docker = pytest.mark.parametrize("sandbox_kind", ["docker"], indirect=True)

DOCKERFILE = f"""
FROM {BARE_IMAGE}
COPY stamp /testbed/old
ENV GREETING=hello PATH=/opt/theirs:/usr/bin:/bin
USER www-data
WORKDIR /testbed
ENTRYPOINT ["false"]
"""
TALK = (
    "const s = require('net').connect(new URL(process.argv[1]).port, '127.0.0.1'); s.end('hi'); s.pipe(process.stdout)"
)


def test_the_dockerfile_pins_what_the_adapters_do():
    classes = map(get_adapter_class, ("claude-code", "codex", "opencode", "pi", "omp"))
    pins = {f"bun@{BUN_VERSION}", *(f"{each.package}@{each.info.version}" for each in classes)}
    listed = (RUNNER_FOLDER / "Dockerfile").read_text().partition('ARG HARNESSES="')[2].partition('"')[0]
    assert set(listed.replace("\\", "").split()) == pins


@containers
async def test_a_tasks_own_image_needs_neither_python_nor_node(sandbox_kind, engine, echo_port, tmp_path, request):
    (tmp_path / "Dockerfile").write_text(DOCKERFILE)
    (tmp_path / "stamp").write_text(secrets.token_hex())
    notes = []
    sandbox = await choose(sandbox_kind, str(tmp_path), needs_images=True, on_progress=notes.append)
    image = await sandbox.build_image(tmp_path)
    request.addfinalizer(lambda: engine("rmi", image))
    assert await sandbox.build_image(tmp_path) == image and notes == [f"Building the image of {tmp_path}"]

    assert [await sandbox.workdir_of(name) for name in (image, BARE_IMAGE)] == ["/testbed", "/"]

    async with sandbox.open(BoxSpec(image, (Mount(tmp_path, "/testbed", copy=True),), (echo_port,))) as box:
        script = "id -u; echo $GREETING ${PATH%%:*}; ls /testbed; command -v python3 npm; git init -q /testbed 2>&-"
        assert (await output(box, shell(script))).split() == ["1000", "hello", "/opt/theirs", "Dockerfile", "stamp"]
        assert await output(box, Command(["node", "-e", TALK, box.url(echo_port)])) == "hi"
    async with sandbox.open(BoxSpec(image, as_image_user=True)) as box:
        assert await output(box, shell("touch file; id -un; ls /testbed")) == "www-data\nold"


@only_docker
async def test_an_images_root_may_change_the_image_but_not_the_next_box(any_sandbox):
    spec = BoxSpec(BARE_IMAGE, as_image_user=True)
    async with any_sandbox.open(spec) as box:
        await box.write({"/tests/test.sh": File(b"id -u; touch /usr/new; chown 5 /usr/new; echo 1 > /reward")})
        assert await output(box, Command(["sh", "-e", "/tests/test.sh"])) == "0"
        assert await box.read("/reward", 10) == b"1\n"
        assert (await box.run(shell("mount -t tmpfs tmpfs /mnt"))).exit_code
    async with any_sandbox.open(spec) as box:
        assert await box.read("/reward", 10) is None


@containers
async def test_an_image_that_cannot_be_had_is_a_set_up_error(any_sandbox, sandbox_kind, monkeypatch, tmp_path):
    with pytest.raises(SetupError, match="has no Dockerfile"):
        await any_sandbox.build_image(tmp_path)
    with pytest.raises(SetupError, match="Could not pull the image --Not An Image"):
        await any_sandbox.images.get("--Not An Image")

    monkeypatch.setenv("HARNESS_EVALUATOR_BASE_IMAGE", "Not An Image")
    notes = []
    sandbox = await choose(sandbox_kind, str(tmp_path), on_progress=notes.append)
    for _ in range(2):
        with pytest.raises(SetupError, match=r"(?s)Could not build the runner image.*HARNESS_EVALUATOR_BASE_IMAGE"):
            await sandbox.images.get(None)
    assert len(notes) == 1


@only_docker
async def test_an_image_that_is_there_waits_for_no_other_build(any_sandbox, monkeypatch, tmp_path):
    monkeypatch.setenv("HARNESS_EVALUATOR_CACHE", str(tmp_path))
    engine = any_sandbox.engine
    async with locked(digest(engine.program, runner_tag(engine.platform))), asyncio.timeout(60):
        assert (await any_sandbox.images.get(None)).is_runner


@only_docker
async def test_the_runner_image_brings_its_packages_and_none_of_the_hosts_settings(any_sandbox, monkeypatch):
    monkeypatch.setenv("npm_config_registry", "http://127.0.0.1:1")
    package = await npm_package(any_sandbox, *BAKED.split("@"))
    async with any_sandbox.open(BoxSpec(mounts=(package.mount,))) as box:
        assert await output(box, Command(["node", "-p", "require('is-number')(1)"], cwd=package.root)) == "true"
        assert await output(box, shell(f"test ! -e /build && ls {TOOLS}/baked")) == BAKED


@containers
async def test_a_container_that_is_ended_from_outside_is_a_sandbox_fault(any_sandbox, engine):
    seconds = long_sleep()
    async with any_sandbox.open(BoxSpec(limits=Limits(cpus=1000))) as box:
        running = asyncio.create_task(box.run(Command(["sleep", seconds])))
        await until(lambda: sleepers(seconds))
        await asyncio.to_thread(engine, "kill", box.name)
        for work in (running, box.read("file", 1)):
            with pytest.raises(SandboxError, match="container has ended"):
                await work
    assert engine("ps", "--all", "--quiet", f"--filter=name={box.name}") == ""


@containers
async def test_a_volume_that_was_removed_is_never_mounted_empty(any_sandbox, engine, built):
    (volume,) = await built(lambda box: box.write({"/opt/made/file": File(b"")}))
    engine("volume", "rm", volume.name)
    with pytest.raises(SandboxError, match="removed from the engine"):
        async with any_sandbox.open(BoxSpec(mounts=(Mount(volume, "/opt/made"),))):
            pass


@only_docker
async def test_a_huge_file_comes_out_as_its_size_alone(box):
    await output(box, shell('truncate -s "$1" huge; echo small > small', 50 * MAX_DOWNLOAD_BYTES))
    async with box.download("/workspace") as folder:
        assert (folder / "small").read_text() == "small\n"
        assert ((folder / "huge").stat().st_size, (folder / "huge").stat().st_blocks) == (50 * MAX_DOWNLOAD_BYTES, 0)
