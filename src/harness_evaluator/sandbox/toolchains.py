"""Finds the user's Go, Rust and Java, which may be under a home folder, and the parts of each that a box needs."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness_evaluator.concurrency import in_thread
from harness_evaluator.errors import SandboxError
from harness_evaluator.sandbox.base import TOOLS, Mount
from harness_evaluator.sandbox.cache import cache_dir, digest
from harness_evaluator.sandbox.cached import fill_once
from harness_evaluator.sandbox.tools import ask_shim, conda_prefix, in_system, installed_packages, on_path

_LINKS = f"{TOOLS}/toolchains"
# conda's Go and Rust are built to use its own C compiler.
_CONDA_COMPILER = "bin/*-conda-*"
_CONDA_COMPILER_PARTS = (_CONDA_COMPILER, "libexec/gcc", "*-conda-*")


@dataclass(frozen=True, slots=True)
class ToolchainLayout:
    """How a toolchain is laid out. The patterns are relative to its own folder, which other software may share."""

    program: str
    package: str
    """Debian's."""
    mark: str
    """Tells its folder from that of a version manager's shim."""
    question: str
    """A shell command that prints its folder, or a path in it, on a line of its own."""
    programs: tuple[str, ...]
    parts: tuple[str, ...]
    others: tuple[str, ...] = ()
    """The best known of its other programs."""
    links_with_c: bool = False


GO = ToolchainLayout(
    program="go",
    package="golang-go",
    mark="pkg/tool",
    question="GOTOOLCHAIN=local go env GOROOT",
    programs=("bin/go", "bin/gofmt"),
    parts=("VERSION", "go.env", "api", "lib", "misc", "src", "pkg/include", "pkg/tool", "pkg/*_*"),
    links_with_c=True,
)
RUST = ToolchainLayout(
    program="cargo",
    package="cargo",
    mark="lib/rustlib",
    question="RUSTUP_AUTO_INSTALL=0 rustc --print sysroot",
    programs=("bin/cargo", "bin/cargo-clippy", "bin/cargo-fmt", "bin/clippy-driver", "bin/rust[cdf]*"),
    parts=("lib/rustlib", "lib/librustc*", "lib/libstd-*", "lib/libLLVM*"),
    others=("rustc",),
    links_with_c=True,
)
JAVA = ToolchainLayout(
    program="java",
    package="default-jdk-headless",
    mark="release",
    question="java -XshowSettings:properties -version 2>&1 | sed -n 's/^ *java.home = //p'",
    programs=("bin/*",),
    parts=("bin", "conf", "include", "jmods", "jre", "lib", "release"),
    others=("javac", "jar"),
)
# Its conf/settings.xml may hold passwords, as may Gradle's init.d.
MAVEN = ToolchainLayout(
    program="mvn",
    package="maven",
    mark="bin/m2.conf",
    question="mvn --batch-mode --version | sed -n 's/^Maven home: //p'",
    programs=("bin/mvn",),
    parts=("bin", "boot", "lib", "conf/logging"),
)
GRADLE = ToolchainLayout(
    program="gradle",
    package="gradle",
    mark="lib/gradle-launcher*.jar",
    question="mise which gradle || asdf which gradle",
    programs=("bin/gradle",),
    parts=("lib",),
)
LAYOUTS = (GO, RUST, JAVA, MAVEN, GRADLE)


@dataclass(frozen=True, slots=True)
class HostToolchain:
    layout: ToolchainLayout
    folder: Path

    @property
    def programs(self) -> list[Path]:
        conda = conda_prefix(self.folder) if self.layout.links_with_c else None
        return _matching(self.folder, self.layout.programs) + (_matching(conda, [_CONDA_COMPILER]) if conda else [])

    @property
    def parts(self) -> list[Path]:
        """All that a box sees of it."""
        parts = self.programs + _matching(self.folder, self.layout.parts)
        if conda := conda_prefix(self.folder):
            parts += _matching(conda, ["lib", *(_CONDA_COMPILER_PARTS if self.layout.links_with_c else ())])
        return parts

    @property
    def key(self) -> str:
        """Changes when it is upgraded in place."""
        return digest([(path, path.stat().st_size, path.stat().st_mtime_ns) for path in self.programs])


def _matching(folder: Path, patterns: Iterable[str]) -> list[Path]:
    return sorted(path for pattern in patterns for path in folder.glob(pattern) if path.exists())


async def find_toolchain(layout: ToolchainLayout) -> HostToolchain | None:
    """The one on the user's PATH. Nothing is run, unless that is a shim."""
    if not (program := on_path(layout.program)):
        return None
    folder = _folder_around(program, layout)
    if not folder:
        with suppress(SandboxError):
            answer = (await ask_shim(layout.question)).strip().rpartition("\n")[2]
            folder = _folder_around(Path(answer), layout) if answer else None
    return HostToolchain(layout, folder) if folder else None


def _folder_around(path: Path, layout: ToolchainLayout) -> Path | None:
    path = path.resolve()
    # Java 8 has its runtime in a folder of the JDK, and Homebrew keeps a package in `libexec`.
    nearby = (path, *path.parents[:3])
    folders = (folder / inner for folder in nearby for inner in ("", "libexec"))
    return next((f for f in folders if _matching(f, [layout.mark]) and (f / "bin" / layout.program).exists()), None)


def with_channel(rust: HostToolchain, channel: str) -> HostToolchain:
    """The toolchain that rustup has installed for a project's channel, or else the default one."""
    if rust.folder.parent.name != "toolchains":
        return rust
    named = re.compile(rf"{re.escape(channel)}(\.\d+)?(-[a-z].*)?")
    found = [folder for folder in _matching(rust.folder.parent, ["*"]) if named.fullmatch(folder.name)]
    return HostToolchain(rust.layout, found[-1].resolve()) if found else rust


def remedy_for(program: str, *, in_container: bool) -> str:
    """What to do about a program that a box lacks."""
    if in_container:
        return "Give the task a docker_image that has it."
    found = on_path(program)
    if found and not in_system(found.resolve()):
        return f"Boxes do not see {found}. Install it under /usr, or have the setup_script install it."
    package = next((layout.package for layout in LAYOUTS if program in (layout.program, *layout.others)), None)
    return f"Put it on your PATH, or install it: sudo apt-get install {package}" if package else "Install it."


async def share(toolchains: Collection[HostToolchain]) -> tuple[tuple[Mount, ...], str]:
    """What gives a box these toolchains, each at its own path, and the folder for its PATH."""

    def fill(folder: Path) -> None:
        (folder / "empty").mkdir()
        (folder / "bin").mkdir()
        for name, program in {p.name: p for toolchain in toolchains for p in toolchain.programs}.items():
            (folder / "bin" / name).symlink_to(program)

    key = cache_dir() / "volumes" / digest([toolchain.key for toolchain in toolchains])
    links = (await in_thread(fill_once, key, fill)).path
    parts = {part for toolchain in toolchains for part in toolchain.parts if not in_system(part)}
    outermost = sorted(part for part in parts if parts.isdisjoint(part.parents))
    mounts = [Mount(part, str(part)) for part in outermost]
    mounts += [Mount(links / "empty", str(folder)) for part in outermost for folder in installed_packages(part)]
    return (*mounts, Mount(links, _LINKS)), f"{_LINKS}/bin"
