"""A set-up that runs again in the grading box compiles the work, and fetches nothing."""

import secrets
import tarfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from harness_evaluator.config import SandboxKind
from harness_evaluator.sandbox import BoxSpec, File, choose
from harness_evaluator.tasks import repositories
from harness_evaluator.tasks.rebuild import needs_rebuild, rebuild, rebuild_mounts
from harness_evaluator.tasks.snapshot import Snapshot, prepare_snapshot
from tests.engines import BARE_IMAGE
from tests.support import require_program
from tests.tasks.projects import ask, shell, task_on, write

MAIN = '#include <stdio.h>\n#include "fee.h"\nint main(void) { printf("%d", FEE + 0); }\n'
C = {"main.c": MAIN, "fee.h": "#define FEE 1\n", "Makefile": "fee: main.o\n\t$(CC) -o $@ $^\n"}
MODULE = """#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast"};
PyMODINIT_FUNC PyInit_fast(void) {
    PyObject *made = PyModule_Create(&module);
    PyModule_AddIntConstant(made, "FEE", 1);
    return made;
}
"""
SETUP = "from setuptools import Extension, setup\nsetup(name='ledger', packages=['ledger'], ext_modules={})\n"
EXTENSION = {
    "setup.py": SETUP.format("[Extension('ledger.fast', ['fast.c'])]"),
    "fast.c": MODULE,
    "ledger/__init__.py": "",
    ".gitignore": "*.so\n",
}
CYTHON = {
    "setup.py": SETUP.format("__import__('Cython.Build').Build.cythonize('ledger/fast.pyx')"),
    "pyproject.toml": "[build-system]\nrequires = ['setuptools', 'Cython']\n",
    "ledger/fast.pyx": "FEE = 1\n",
    "ledger/__init__.py": "",
}
PRINT_FEE = "cd /; python -c 'from ledger.fast import FEE; print(FEE)'"
COMPILERS = f"""FROM {BARE_IMAGE}
RUN apt-get update -qq && apt-get install -qq --no-install-recommends gcc libc6-dev make
"""


@pytest.fixture(params=["bubblewrap", "local"])
async def on_host(request):
    for program in ("bwrap", "gcc", "make"):
        require_program(program)
    return await choose(SandboxKind(request.param), secrets.token_hex(8))


async def rebuilt(sandbox, snapshot, work, question):
    """What the question prints once the work was built."""
    assert needs_rebuild(snapshot, work)
    async with sandbox.open(BoxSpec(snapshot.image, rebuild_mounts(snapshot))) as box:
        await box.write({f"{snapshot.cwd}/{path}": File(text.encode()) for path, text in work.items()})
        done = await rebuild(box, snapshot)
        return f"failed: {done.stdout}{done.stderr}" if done.exit_code else await shell(box, snapshot, question)


async def set_up(sandbox, folder, files, script, **keys):
    return await prepare_snapshot(sandbox, task_on(write(folder, files), setup_script=script, **keys))


def package(**scripts):
    return {"package.json": str({"name": "fee", "version": "1.0.0", "scripts": scripts}).replace("'", '"')}


CHORES = {"Makefile": "deps:\n\tpip install -r requirements.txt\nlint:\n\tsh lint.sh\n\tgcc a.c\n", "lint.sh": "wc src"}
VENV = """BIN := .venv/bin
deps: $(BIN)/pip
\t$(BIN)/pip install -e .
$(BIN)/pip: requirements.txt
\tpython3 -m venv .venv
lint: deps
\twc src
"""
GENERATOR = {"tools/gen.py": "spec = Path(__file__).parent.parent / 'api' / 'spec.json'\n", "api/spec.json": "{}"}


@pytest.mark.parametrize(
    ("script", "files", "changed", "wanted"),
    [
        ("gcc -shared -o a.so fast.c", {}, "inc/fee.h", True),
        ("gcc -shared -o a.so fast.c", {}, "ledger/fees.py", False),
        ("make", C, "main.c", True),
        ("make", {"Makefile": "fee: fee.c\n"}, "fee.c", True),
        ("make -C native", {"native/Makefile": "all:\n\t$(CC) *.c\n"}, "native/a.c", True),
        ("make deps", CHORES, "src/a.c", False),
        ("make", {"Makefile": VENV}, "src/a.c", False),
        ("make out", {"Makefile": "out: spec.txt\n\trev $< > $@\n"}, "spec.txt", True),
        ("make", {"Makefile": "all: a.out\n%.out: spec/%.txt\n\trev $<\n"}, "spec/a.txt", True),
        ("make lint", CHORES, "src/a.py", True),
        ("sh build.sh", {"build.sh": "cd native\ncmake -B out"}, "native/CMakeLists.txt", True),
        ("pip install -r requirements.txt", EXTENSION, "fast.c", False),
        ("pip install -r requirements.txt", {"requirements.txt": "six"}, "requirements.txt", False),
        ("pip install -r requirements.txt", EXTENSION | {"requirements.txt": "-e .\n"}, "fast.c", True),
        ("CFLAGS='-O1 -g' python -m pip install -e '.[test]'", EXTENSION, "fast.c", True),
        ("uv sync", EXTENSION, "fast.c", True),
        ("pip install -e .", EXTENSION, "ledger/__init__.py", False),
        ("pip install -e ./lib", {"lib/setup.py": "setup()"}, "lib/examples/a.c", False),
        ("npm ci", package(build="tsc", prepare="husky install"), "src/a.ts", False),
        ("npm ci", package(build="tsc", prepare="npm run build"), "src/a.ts", True),
        ("npm ci --ignore-scripts", package(prepare="tsc"), "src/a.ts", False),
        ("npm ci && npm run build", package(build="node build.js"), "src/a.js", True),
        ("npm ci && npm run build", package(build="tsc"), "README.md", False),
        ("npm ci; npx tsc -p .", package(), "src/a.ts", True),
        ("yarn && yarn tsc", package(), "src/a.ts", True),
        ("yarn --frozen-lockfile", package(build="tsc"), "src/a.ts", False),
        ("uv run python tools/gen.py", GENERATOR, "api/spec.json", True),
        ("go mod download && go build ./...", {}, "a.go", False),
        ("go build -o bin/fee ./cmd/fee", {}, "a.go", True),
        ("cargo fetch", {}, "src/lib.rs", False),
        ("cargo build", {}, "src/lib.rs", True),
        ("python tools/gen.py", GENERATOR, "api/spec.json", True),
        ("python -m tools.gen", GENERATOR, "tools/gen.py", True),
        ("python tools/gen.py", GENERATOR, "ledger/fees.py", False),
        ("cat parts/*.sql >schema.sql", {}, "parts/new.sql", True),
        ("cd web && cp -r templates out", {}, "web/templates/a.txt", True),
        ("cd web && mkdir out && pip install six", {}, "web/out/a.txt", False),
    ],
)
async def test_only_what_the_set_up_builds_from_needs_a_rebuild(sandbox, tmp_path, script, files, changed, wanted):
    task = task_on(write(tmp_path, {"README.md": ""} | files), setup_script=script, test_command="pytest")
    snapshot = Snapshot(task, None, await repositories.export(sandbox, task), sandbox.name)
    assert needs_rebuild(snapshot, [changed]) is wanted


async def test_make_builds_a_changed_source_or_header_and_a_compilers_error_is_told(on_host, tmp_path):
    snapshot = await set_up(on_host, tmp_path, C, "make")
    assert await rebuilt(on_host, snapshot, {"main.c": MAIN.replace("+ 0", "+ 1")}, "./fee") == "2"
    assert await rebuilt(on_host, snapshot, {"fee.h": "#define FEE 3\n"}, "./fee") == "3"
    assert "undeclared" in await rebuilt(on_host, snapshot, {"fee.h": ""}, "./fee")
    assert await ask(on_host, snapshot, "./fee") == "1"


async def test_an_outdated_product_in_the_work_is_built_again(sandbox, tmp_path):
    snapshot = await set_up(sandbox, tmp_path, {"a.in": "1", "Makefile": "z: a.in\n\tcp a.in z\n"}, "make")
    assert await rebuilt(sandbox, snapshot, {"a.in": "3", "z": "2"}, "cat z") == "3"


async def test_cmake_builds_again_and_installs_into_a_private_environment(on_host, tmp_path):
    require_program("cmake")
    files = C | {"CMakeLists.txt": "project(fee C)\nadd_executable(fee main.c)\ninstall(TARGETS fee DESTINATION bin)"}
    script = 'mkdir build; cd build; cmake -DCMAKE_INSTALL_PREFIX="$HARNESS_EVALUATOR_ENV" ..; make'
    script += "; touch -t 203001010000 fee; make install"  # as if both builds had ended in the same second
    snapshot = await set_up(on_host, tmp_path, files, script)
    assert await rebuilt(on_host, snapshot, {"fee.h": "#define FEE 2\n"}, "fee") == "2"
    assert await ask(on_host, snapshot, "fee") == "1"


@pytest.mark.slow
async def test_a_container_builds_again(docker_engine, tmp_path):
    sandbox = await choose(SandboxKind.DOCKER, str(tmp_path))
    image = await sandbox.build_image(write(tmp_path / "image", {"Dockerfile": COMPILERS}))
    script = 'make; mkdir "$HARNESS_EVALUATOR_ENV/bin"; cp fee "$HARNESS_EVALUATOR_ENV/bin"'
    snapshot = await set_up(sandbox, tmp_path / "repo", C, script, docker_image=image)
    assert await rebuilt(sandbox, snapshot, {"fee.h": "#define FEE 2\n"}, "fee") == "2"


async def test_steps_that_fetch_or_work_only_once_do_not_stop_it(on_host, tmp_path):
    served = write(tmp_path / "served", {"lib-1/extra.h": "#define EXTRA 10\n", "one.h": "#define ONE 100\n"})
    with tarfile.open(served / "lib.tar", "w") as archive:
        archive.add(served / "lib-1", "lib-1")
    files = C | {"fix.diff": "--- a/note\n+++ b/note\n@@ -1 +1 @@\n-old\n+new\n", "note": "old\n", "inc/a.h": ""}
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        Thread(target=server.serve_forever).start()
        fetch = f"curl -fsS --noproxy '*' http://127.0.0.1:{server.server_port}"
        script = f"""
            rm -rf vendor one.h; {fetch}/lib.tar -o lib.tar; tar xf lib.tar; rm lib.tar
            [ -d vendor ] || mv lib-1 vendor
            {fetch}/one.h -o one.h; mkdir build; ln -s ../vendor build/vendor; git apply fix.diff; cp -r inc build/copy
            gcc -include build/vendor/extra.h -include one.h -include build/copy/a.h -o fee main.c
        """
        try:
            snapshot = await set_up(on_host, tmp_path / "repo", files, script)
        finally:
            server.shutdown()
    work = {"main.c": MAIN.replace("+ 0", "+ EXTRA + ONE + NEW"), "inc/a.h": "#define NEW 1000\n"}
    assert await rebuilt(on_host, snapshot, work, "./fee; cat note") == "1111new"


async def test_a_python_extension_is_compiled_again_for_the_tests_and_by_the_agent(on_host, tmp_path):
    script = "pip install six ." if on_host.name == "local" else "python -m pip install -r requirements.txt"
    snapshot = await set_up(on_host, tmp_path, EXTENSION | {"requirements.txt": "six\n-e .\n"}, script)
    assert await rebuilt(on_host, snapshot, {"fast.c": MODULE.replace("1)", "2)")}, PRINT_FEE) == "2"
    assert await ask(on_host, snapshot, f"sed -i 's/1)/3)/' fast.c; pip install -q -e .; {PRINT_FEE}") == "3"
    assert await ask(on_host, snapshot, PRINT_FEE) == "1"


async def test_an_optional_extension_that_no_longer_compiles_is_gone(sandbox, tmp_path):
    files = EXTENSION | {"setup.py": SETUP.format("[Extension('ledger.fast', ['fast.c'], optional=True)]")}
    snapshot = await set_up(sandbox, tmp_path, files, "uv pip install setuptools; python setup.py build_ext --inplace")
    assert await rebuilt(sandbox, snapshot, {"fast.c": "broken"}, "ls ledger") == "__init__.py"


@pytest.mark.slow
async def test_cython_is_kept_from_the_set_up_and_its_error_is_told(sandbox, tmp_path):
    snapshot = await set_up(sandbox, tmp_path, CYTHON, "CFLAGS=-O0 uv pip install -e .", test_command="python")
    assert await rebuilt(sandbox, snapshot, {"ledger/fast.pyx": "FEE = 2\n"}, PRINT_FEE) == "2"
    assert "undeclared name" in await rebuilt(sandbox, snapshot, {"ledger/fast.pyx": "FEE = nothing\n"}, PRINT_FEE)


@pytest.mark.parametrize("hook", ["build", "prepare"])
async def test_typescript_is_compiled_again(sandbox, tmp_path, hook):
    manifest = package(**{hook: "tsc --outDir dist fee.ts"})["package.json"]
    files = {"package.json": manifest[:-1] + ', "devDependencies": {"typescript": "5.6.3"}}'}
    script = "rm -rf node_modules && npm install && npm run build --if-present"
    snapshot = await set_up(sandbox, tmp_path, files | {"fee.ts": "console.log(1 as number)"}, script)
    assert await rebuilt(sandbox, snapshot, {"fee.ts": "console.log(2 as number)"}, "node dist/fee.js") == "2"
