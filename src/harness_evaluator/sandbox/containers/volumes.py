"""The engine's cached volumes. Each fill has new ones, and ends by adding one that holds their listings."""

import inspect
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from harness_evaluator.concurrency import uninterrupted
from harness_evaluator.errors import SandboxError
from harness_evaluator.sandbox import listing
from harness_evaluator.sandbox.base import Volume
from harness_evaluator.sandbox.cache import locked
from harness_evaluator.sandbox.containers.box import KIT
from harness_evaluator.sandbox.containers.engine import Engine
from harness_evaluator.sandbox.containers.images import Images

CACHE = "harness-evaluator-cache-"
_LISTINGS = "complete"


class Volumes:
    def __init__(self, engine: Engine, images: Images, box_prefix: str) -> None:
        self.engine, self.images, self.box_prefix = engine, images, box_prefix
        # A volume is listed in the runner image of its own platform, so that no other has to be built.
        self._platforms: dict[Volume, str] = {}

    async def find_or_fill(
        self, key: str, count: int, fill: Callable[[Sequence[Volume]], Awaitable[None]], platform: str
    ) -> tuple[Volume, ...]:
        """`count` intact volumes. `fill` is given empty ones, unless they are cached."""
        prefix = f"{CACHE}{key}-"

        def volumes_of(stem: str) -> tuple[Volume, ...]:
            volumes = tuple(Volume(f"{stem}-{index}") for index in range(count))
            self._platforms |= dict.fromkeys(volumes, platform)
            return volumes

        async with locked(key):
            present = await self.engine.volumes(prefix)
            stems = sorted({_stem(name) for name in present})
            intact = [stem for stem in stems if await self._are_intact(volumes_of(stem), present)]
            await self.remove([name for name in present if _stem(name) not in intact])
            if intact:
                return volumes_of(intact[0])
            volumes = volumes_of(prefix + secrets.token_hex(4))
            try:
                await fill(volumes)
                await self._run_listing("record", volumes)
            except BaseException:
                await self.remove([_listings_of(volumes[0]), *(volume.name for volume in volumes)])
                raise
            return volumes

    async def is_intact(self, volume: Volume) -> bool:
        return await self._are_intact([volume], await self.engine.volumes(_stem(volume.name)))

    async def remove(self, names: Sequence[str]) -> None:
        """The engine keeps any that a container has mounted, such as another host's build in progress."""
        if names:
            with suppress(SandboxError):
                await uninterrupted(self.engine.ask("volume", "rm", *names))

    async def _are_intact(self, volumes: Sequence[Volume], present: Sequence[str]) -> bool:
        # To mount one that is missing would make it.
        needed = {_listings_of(volumes[0]), *(volume.name for volume in volumes)}
        return needed <= set(present) and await self._run_listing("check", volumes)

    async def _run_listing(self, action: str, volumes: Sequence[Volume]) -> bool:
        """Runs `sandbox.listing` where the volumes are, and returns whether they match their listings."""
        image = await self.images.get(None, self._platforms.get(volumes[0], self.engine.platform))
        folders = {volume.name: f"/{volume.name.rpartition('-')[2]}" for volume in volumes}
        answer = await self.engine.ask(
            *("run", "--rm", f"--name={self.box_prefix}{secrets.token_hex(6)}", "--pull=never", "--network=none"),
            *("--user=0:0", "--cap-drop=ALL", "--cap-add=DAC_OVERRIDE", "--security-opt=no-new-privileges"),
            *([f"--platform={image.platform}"] if image.platform != self.engine.platform else []),
            *(f"--volume={name}:{folder}:ro,nocopy" for name, folder in folders.items()),
            f"--volume={_listings_of(volumes[0])}:/listings:{'rw' if action == 'record' else 'ro'},nocopy",
            *(f"--entrypoint={KIT}/python/bin/python3", image.id, "-I", "-S", "-X", "utf8"),
            *("-c", inspect.getsource(listing), action, *folders.values()),
        )
        if answer not in (listing.INTACT, listing.DAMAGED):
            raise SandboxError(f"Could not list the volume {volumes[0].name}: the container said {answer!r}.")
        return answer == listing.INTACT


def _stem(name: str) -> str:
    """What the volumes of one fill have in common."""
    return name.rpartition("-")[0]


def _listings_of(volume: Volume) -> str:
    return f"{_stem(volume.name)}-{_LISTINGS}"
