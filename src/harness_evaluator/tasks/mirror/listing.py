"""What the user's indexes list, less what the policy holds back. Only a file that is so listed has an address."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import TypeVar

from yarl import URL

from harness_evaluator.concurrency import in_thread
from harness_evaluator.tasks.mirror import npm, pypi
from harness_evaluator.tasks.mirror.indexes import (
    ForbiddenError,
    IndexClient,
    IndexDownError,
    NotListedError,
)
from harness_evaluator.tasks.mirror.policy import MirrorPolicy
from harness_evaluator.tasks.mirror.projects import OwnPackages

MAX_PAGES_AT_ONCE = 8
T = TypeVar("T")


class RefusedError(Exception):
    """The message is for the agent."""


class ListedPackages:
    def __init__(self, policy: MirrorPolicy, client: IndexClient) -> None:
        self.policy, self.client = policy, client
        self._distributions: dict[str, pypi.Distribution] = {}
        self._tarballs: dict[str, dict[str, URL]] = {}
        self._room = asyncio.Semaphore(MAX_PAGES_AT_ONCE)

    async def distributions(self, project: str) -> list[pypi.Distribution]:
        """Those of every index, as pip sees them."""
        _refuse_own(project, self.policy.own.pypi)
        found: dict[str, pypi.Distribution] = {}
        for number, index in enumerate(self.client.settings.pypi):
            with suppress(NotListedError):
                missing = (403,) if number else ()  # An extra index in a bucket says so of all that it lacks.
                files = await self._read(index / project / "", index / "pip/", pypi.ACCEPT, pypi.read_page, missing)
                found |= {file.filename: file for file in files if file.filename not in found}
        if not (kept := {name: file for name, file in found.items() if self._may_serve(file)}):
            raise NotListedError
        self._distributions |= kept
        return list(kept.values())

    def _may_serve(self, file: pypi.Distribution) -> bool:
        is_own = pypi.project_of(file.filename) in self.policy.own.pypi
        return not (is_own or self.policy.is_too_new(file.facts.get("upload-time")))

    async def distribution(self, name: str) -> URL:
        """With a lock file, an installer asks for a file without having asked for its page."""
        filename = name.removesuffix(".metadata")
        if filename not in self._distributions and pypi.PROJECT.fullmatch(project := pypi.project_of(filename) or ""):
            await self.distributions(project)
        if not (file := self._distributions.get(filename)):
            raise NotListedError
        if name == filename:
            return file.url
        return file.url.with_path(f"{file.url.raw_path}.metadata", encoded=True, keep_query=True)

    async def packument(self, name: str, registry_url: str) -> str:
        _refuse_own(name.lower(), self.policy.own.npm)
        found = await self._packument(name, self.policy, registry_url)
        self._tarballs[name] = found.tarballs
        return found.text

    async def tarball(self, name: str, filename: str) -> URL:
        if name in self.policy.own.npm and await in_thread(self._is_installed, name, filename):
            # The box can read it already, and pnpm and Yarn fetch all that is installed before they add anything.
            tarballs = (await self._packument(name, MirrorPolicy(OwnPackages()), "")).tarballs
        else:
            if name not in self._tarballs:
                await self.packument(name, "")
            tarballs = self._tarballs[name]
        if filename not in tarballs:
            raise NotListedError
        return tarballs[filename]

    def _is_installed(self, name: str, filename: str) -> bool:
        return any(npm.tarball_name(name, version) == filename for version in self.policy.own.installed_versions(name))

    async def _packument(self, name: str, policy: MirrorPolicy, registry_url: str) -> npm.Packument:
        def read(url: URL, content: bytes) -> npm.Packument:
            return npm.read_packument(name, url, content, policy, registry_url)

        registry = self.client.settings.npm(name)
        page = registry.joinpath(name.replace("/", "%2f"), encoded=True)
        found = await self._read(page, registry / "npm", npm.WITH_TIMES if policy.last_day else npm.ABBREVIATED, read)
        if not found.text:
            raise NotListedError
        return found

    async def _read(
        self, url: URL, common: URL, accept: str, read: Callable[[URL, bytes], T], missing: tuple[int, ...] = ()
    ) -> T:
        """`common` is the page of a package that every index has. If it is served, the password is good."""
        async with self._room:
            try:
                return await in_thread(read, *await self.client.page(url, accept, missing))
            except ForbiddenError:
                if await self.client.serves(common):
                    raise NotListedError from None
                raise
            except (ValueError, KeyError, TypeError, AttributeError):
                raise IndexDownError(f"{url.host} sent a page that is no list of packages") from None


def _refuse_own(name: str, own: Collection[str]) -> None:
    if name in own:
        raise RefusedError(f"{name} is the project that you are working on, so its releases are withheld")
