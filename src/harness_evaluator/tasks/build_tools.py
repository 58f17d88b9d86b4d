"""What a task in Go, Rust or Java needs besides its repository: a toolchain, and the folders that it fetches into.

These tools write locks and indexes beside what they fetched. So each has a home, such as ~/.m2, that the set-up fills
and of which every later box gets a private copy.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from harness_evaluator.sandbox import HOME, Box, BoxSpec, Command, File, Mount, Recipe, Sandbox, registries, toolchains
from harness_evaluator.sandbox.base import Progress
from harness_evaluator.sandbox.install import INSTALL_SECONDS, with_certificates
from harness_evaluator.sandbox.registries import RegistrySettings
from harness_evaluator.sandbox.toolchains import HostToolchain, ToolchainLayout
from harness_evaluator.tasks.trees import Tree

_PRIVATE = f"{HOME}/.settings"
# Java takes the home folder from the system's list of users, which under `local` names the real one.
_JAVA_USER = "-Duser.home=$HOME"
_CHANNEL = re.compile(rb"""^\s*(?:channel\s*=\s*["'])?([\w.-]+)["']?\s*(?:#.*)?$""", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class BuildTool:
    """In a variable's value, $HOME is the box's home and $ENV the task's environment."""

    programs: str
    manifests: tuple[str, ...]
    toolchains: tuple[ToolchainLayout, ...]
    home: str | None = None
    settings: Callable[[], RegistrySettings] = RegistrySettings
    env: Mapping[str, str] = field(default_factory=dict)
    """For a task that has a set-up, as are the rest."""
    set_up_env: Mapping[str, str] = field(default_factory=dict)
    offline_env: Mapping[str, str] = field(default_factory=dict)
    before: str = ""
    """Takes over what the task's image has fetched, or else a new home would hide it. It sees the image's variables."""
    after: str = ""
    """Runs in its home. Removes what may hold a password, and makes the tool work offline."""


GO = BuildTool(
    programs="go|gofmt|gotestsum",
    manifests=("go.mod",),
    toolchains=(toolchains.GO,),
    home=f"{HOME}/.go-build",
    settings=registries.go_settings,
    # Modules can be gigabytes, and Go is content to have them read-only.
    env={"GOCACHE": "$HOME/.go-build", "GOMODCACHE": "$ENV/go"},
    set_up_env={"GOBIN": "$ENV/bin"},
    offline_env={"GOPROXY": "off"},
    before='own=$(go env GOMODCACHE) && [ -d "$own" ] && cp -R "$own" "$HARNESS_EVALUATOR_ENV/go"',
    # Go would drop whatever is five days old. It leaves its modules in folders that their owner cannot change.
    after='find . -type f -exec touch -t 209901010000 {} +; [ ! -d "$GOMODCACHE" ] || chmod -R u+w "$GOMODCACHE"',
)
CARGO = BuildTool(
    programs="cargo|rustc|maturin",
    manifests=("Cargo.toml",),
    toolchains=(toolchains.RUST,),
    home=f"{HOME}/.cargo",
    settings=registries.cargo_settings,
    env={"CARGO_HOME": "$HOME/.cargo"},
    set_up_env={"CARGO_INSTALL_ROOT": "$ENV"},
    offline_env={"CARGO_NET_OFFLINE": "true"},
    before='[ -n "$CARGO_HOME" ] && cd "$CARGO_HOME" && cp -Rp registry git config config.toml ~/.cargo',
    after="rm -f credentials credentials.toml",
)
JAVA = BuildTool(programs="javac?|jar|ant|kotlinc|sbt", manifests=(), toolchains=(toolchains.JAVA,))
MAVEN = BuildTool(
    programs="mvnw?|maven",
    manifests=("pom.xml",),
    toolchains=(toolchains.JAVA, toolchains.MAVEN),
    home=f"{HOME}/.m2",
    settings=registries.maven_settings,
    env={"MAVEN_OPTS": f"{_JAVA_USER} -Daether.offline.protocols=file"},
    # Maven would not trust what came from a mirror that it no longer knows.
    after="""
find . \\( -name _remote.repositories -o -name '*.lastUpdated' -o -name resolver-status.properties \\) -exec rm {} +
find . -name 'maven-metadata-*.xml' ! -name '*-local.xml' ! -name '*-central.xml' | while read -r file; do
    cp "$file" "${file%/*}/maven-metadata-central.xml"
done
[ -e settings.xml ] || echo '<settings><offline>true</offline></settings>' > settings.xml
""",
)
GRADLE = BuildTool(
    programs="gradlew?",
    manifests=("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"),
    toolchains=(toolchains.JAVA, toolchains.GRADLE),
    home=f"{HOME}/.gradle",
    settings=registries.gradle_settings,
    env={"GRADLE_USER_HOME": "$HOME/.gradle"},
    # A daemon logs its variables.
    after="""
rm -rf daemon .tmp
find caches -name '*.lock' -exec rm {} + 2>/dev/null || :
mkdir -p init.d && echo 'startParameter.offline = true' > init.d/offline.gradle
""",
)
BUILD_TOOLS = (GO, CARGO, JAVA, MAVEN, GRADLE)

_COMPILE_GO_LIBRARY = """
cd "$(mktemp -d)"; go mod init warm
cat > warm_test.go <<END
package warm
import (_ "database/sql"; _ "encoding/json"; _ "log"; _ "net/http/httptest"; _ "os/exec"; _ "text/template"; "testing")
func TestNothing(t *testing.T) {}
END
go test .
find "$GOCACHE" -type f -exec touch -t 209901010000 {} +
"""


async def find_toolchains(build_tools: Sequence[BuildTool], tree: Tree, workdir: str | None) -> list[HostToolchain]:
    layouts = dict.fromkeys(layout for tool in build_tools for layout in tool.toolchains)
    found = [toolchain for layout in layouts if (toolchain := await toolchains.find_toolchain(layout))]
    channel = _rust_channel(tree, workdir)
    return [toolchains.with_channel(t, channel) if channel and t.layout is toolchains.RUST else t for t in found]


def _rust_channel(tree: Tree, workdir: str | None) -> str | None:
    """Read here, since rustup would run whatever program the file points to."""
    paths = (f"{folder}rust-toolchain{suffix}" for folder in (f"{workdir}/", "") for suffix in ("", ".toml"))
    found = (_CHANNEL.search(file.content[:4096]) for path in paths if (file := tree.read(path)))
    return next((channel[1].decode() for channel in found if channel), None)


def toolchain_env(found: Sequence[HostToolchain]) -> dict[str, str]:
    java = next((toolchain for toolchain in found if toolchain.layout is toolchains.JAVA), None)
    return {"JAVA_HOME": str(java.folder), "MAVEN_OPTS": _JAVA_USER, "GRADLE_OPTS": _JAVA_USER} if java else {}


async def compiled_go_library(
    sandbox: Sandbox, go: HostToolchain, mounts: tuple[Mount, ...], programs: Sequence[str], on_progress: Progress
) -> Mount:
    """A build cache that holds most of the standard library. Since 1.20, Go comes without one."""
    home = str(GO.home)

    async def fill(box: Box) -> None:
        on_progress("Compiling Go's standard library")
        env = {"GOCACHE": box.path(home)}
        await box.run(Command(["sh", "-c", _COMPILE_GO_LIBRARY], env=env, path=programs, timeout=INSTALL_SECONDS))

    (volume,) = await sandbox.build(Recipe(f"go {go.key} {_COMPILE_GO_LIBRARY}", (home,), fill, BoxSpec(mounts=mounts)))
    return Mount(volume, home, copy=True)


async def lend_settings(box: Box, settings: Sequence[RegistrySettings]) -> dict[str, str]:
    """Write the user's settings into a set-up's box, and return its variables.

    A private file is only linked from the tool's home, so that no password is ever written to the cache.
    """
    env, files = with_certificates({k: v for found in settings for k, v in found.env.items()}, box.path(HOME))
    files = {f"{HOME}/{name}": file for name, file in files.items()}
    for found in settings:
        files |= {f"{HOME}/{name}": File(text.encode()) for name, text in found.lasting.items() if text}
        for name, text in found.private.items():
            files[f"{_PRIVATE}/{name}"] = File(text.encode())
            files[f"{HOME}/{name}"] = File(box.path(f"{_PRIVATE}/{name}").encode(), symlink=True)
    await box.write(files)
    return env


async def take_back_settings(box: Box, settings: Sequence[RegistrySettings]) -> None:
    await box.write(dict.fromkeys(f"{HOME}/{name}" for found in settings for name in found.private))
