"""Packages from npm, installed once and mounted into boxes."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime

from harness_evaluator.errors import SetupError
from harness_evaluator.sandbox.base import TOOLS, Box, BoxSpec, Command, Mount, Progress, Recipe, Sandbox, quiet
from harness_evaluator.sandbox.cache import digest
from harness_evaluator.sandbox.steps import INSTALL_SECONDS, run_step

BUN_VERSION = "1.5.0"
EXACT_VERSION = re.compile(r"\d+\.\d+\.\d+(-[\w.-]+)?")
# The Dockerfile bakes packages into the runner image at the first of these paths.
_INSTALL = f"""
if [ -d "{TOOLS}/baked/$1" ]; then exec cp -a "{TOOLS}/baked/$1/." .; fi
command -v npm >/dev/null || {{ echo "npm is missing. Install Node.js 20 or later, with npm." >&2; exit 1; }}
echo '{{}}' > package.json
exec npm install --no-audit --no-fund --no-package-lock --loglevel=error -- "$1"
"""


@dataclass(frozen=True, slots=True)
class Package:
    mount: Mount
    root: str
    """The folder that holds node_modules."""
    version: str

    @property
    def bin(self) -> str:
        return f"{self.root}/node_modules/.bin"


async def npm_package(
    sandbox: Sandbox,
    name: str,
    version: str,
    *,
    image: str | None = None,
    on_progress: Progress = quiet,
) -> Package:
    """The package, for boxes of `image`. A tag or a range, such as `latest`, is looked up again each day."""
    request = f"{name}@{version}"
    exact = EXACT_VERSION.fullmatch(version)
    root = f"{TOOLS}/npm/{name.rpartition('/')[2]}-{digest(request)[:8]}"
    manifest = f"{root}/node_modules/{name}/package.json"

    async def fill(box: Box) -> None:
        on_progress(f"Installing {name} {version}")
        command = Command(["sh", "-c", _INSTALL, "sh", request], cwd=root, timeout=INSTALL_SECONDS)
        await run_step(box, f"Could not install {request}: npm", command)
        if not await box.read(manifest, 2**22):
            raise SetupError(f"Could not install {request}: npm left no package of that name.")

    key = f"npm {request}" if exact else f"npm {request} {datetime.now(UTC).date()}"
    (volume,) = await sandbox.build(Recipe(key, (root,), fill, BoxSpec(image=image), in_runner=True))
    mount = Mount(volume, root)
    if not exact:
        async with sandbox.open(BoxSpec(image=image, mounts=(mount,))) as box:
            version = json.loads(await box.read(manifest, 2**22) or b"{}").get("version", version)
    return Package(mount, root, version)


async def bun(sandbox: Sandbox, image: str | None = None, *, on_progress: Progress = quiet) -> Package:
    return await npm_package(sandbox, "bun", BUN_VERSION, image=image, on_progress=on_progress)
