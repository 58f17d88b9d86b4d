"""How a JavaScript project is set up and tested, told from its own files."""

import json

import pytest

from harness_evaluator.sandbox import File
from harness_evaluator.sources.mining.ecosystems.javascript import JavaScriptEcosystem
from tests.sources.ecosystems import passing, project_of, set_up
from tests.support import require_program

JAVASCRIPT = JavaScriptEcosystem()
TEST = "test/a.js"


def manifest(test="jest", scripts=None, **keys):
    return json.dumps({"name": "shop", "scripts": {"test": test, **(scripts or {})}, **keys})


def best(root, files, test=TEST, folder=""):
    return next(JAVASCRIPT.procedures(project_of(root, {test: ""} | files, test, folder=folder)))


@pytest.mark.parametrize(
    ("script", "command"),
    [
        ("npm run lint && vitest --typecheck --coverage", "npx vitest run"),
        ("cross-env TZ=UTC nyc -r text mocha -R dot --bail -r ./env test/", "env TZ=UTC npx mocha -r ./env --exit"),
        ("mocha -u tdd -t 5 --recursive test/setup.js test", "npx mocha -u tdd -t 5 --recursive test/setup.js --exit"),
        ("run-s lint unit:*", "npx jest -c a.json"),
        ('pnpm run "/^unit:.*/"', "npx jest -c a.json"),
        ("npm run unit:a -- --ci > log", "npx jest -c a.json --ci"),
        ("TZ=EST jest test/zones && jest", "npx jest"),
        ("c8 --100 node --import tsx --test 'test/**/*.js' && tsd", "node --import tsx --test"),
        ("node --expose-gc node_modules/jest/bin/jest.js", "env NODE_OPTIONS=--expose-gc npx jest"),
        ("bun test --coverage", "bun test"),
        ("xo && ava", "npx ava"),
    ],
)
def test_the_changed_files_run_with_the_options_of_the_test_script(tmp_path, script, command):
    scripts = {"lint": "eslint .", "unit:a": "jest --watch -c a.json"}
    procedure = best(tmp_path, {"package.json": manifest(script, scripts)})
    assert procedure.test_command == f"{command} {TEST}"


@pytest.mark.parametrize("script", ["./check.sh", "npm test", "jest 'unclosed", "run", 3])
def test_a_script_with_no_runner_in_it_is_run_as_it_is(tmp_path, script):
    assert best(tmp_path, {"package.json": manifest(script)}).test_command == "npm test"


def test_tests_that_are_compiled_run_as_a_whole(tmp_path):
    files = {"package.json": manifest("mocha build/test/*.js", {"pretest": "tsc"})}
    assert (
        best(tmp_path, files, "test/a.ts").test_command == "sh -c 'npm run pretest && npx mocha --exit build/test/*.js'"
    )


def test_a_package_with_no_tests_has_no_procedure(tmp_path):
    assert list(JAVASCRIPT.procedures(project_of(tmp_path, {"package.json": '{"name": "shop"}'}))) == []


@pytest.mark.parametrize(
    ("files", "script", "launcher"),
    [
        ({}, "npm install --no-package-lock --force --no-audit --ignore-scripts", "npx"),
        ({"package-lock.json": ""}, "npm ci --force --no-audit --ignore-scripts", "npx"),
        ({"pnpm-lock.yaml": ""}, "pnpm install --frozen-lockfile --ignore-scripts", "pnpm exec"),
        ({"yarn.lock": "# yarn lockfile v1"}, "yarn install --frozen-lockfile --ignore-scripts", "npx"),
        ({"yarn.lock": "__metadata:\r\n  version: 8"}, "yarn install --immutable --mode=skip-build", "yarn"),
        ({"bun.lock": ""}, "bun install --frozen-lockfile --ignore-scripts", "npx"),
    ],
)
def test_the_lock_file_tells_the_package_manager(tmp_path, files, script, launcher):
    procedure = best(tmp_path, {"package.json": "\ufeff" + manifest()} | files)
    assert (procedure.setup_script, procedure.test_command) == (script, f"{launcher} jest {TEST}")


@pytest.mark.parametrize(("version", "script"), [("10.16.0", "pnpm install --no-lockfile"), ("9.0.0", "pnpm install")])
def test_a_lock_file_is_given_up_only_for_the_packages_of_the_day(tmp_path, version, script):
    files = {"package.json": manifest(packageManager=f"pnpm@{version}"), "pnpm-workspace.yaml": "packages: [libs/*]"}
    procedures = JAVASCRIPT.procedures(project_of(tmp_path, files | {"pnpm-lock.yaml": ""}, TEST))
    assert {each.name: each.setup_script for each in procedures}["the day's packages"] == f"{script} --ignore-scripts"


def test_a_member_with_no_runner_is_tested_from_the_root(tmp_path):
    files = {
        "package.json": manifest("vitest", workspaces=["libs/*"]),
        "libs/a/package.json": '{"name": "a"}',
        "libs/a/test/package.json": '{"type": "module"}',
    }
    assert JAVASCRIPT.folder_of(project_of(tmp_path, files).tree, "libs/a/test/b.js") == "libs/a"
    procedure = best(tmp_path, files, "libs/a/test/b.js", "libs/a")
    assert (procedure.workdir, procedure.test_command) == (None, "npx vitest run libs/a/test/b.js")


async def test_tests_that_import_built_files_meet_the_work(sandbox, tmp_path):
    require_program("npm")
    check = "require('node:test')('total', () => require('assert').equal(require('..').total(), 6));"
    built = {"main": "dist/index.js", "scripts": {"build": "mkdir -p dist && cp index.js dist/", "test": "node --test"}}
    files = {
        ".gitignore": "dist\n",
        "package.json": json.dumps({"workspaces": ["libs/*"]}),
        "libs/core/index.js": "exports.price = 1;\n",
        "libs/web/index.js": "exports.total = () => 0;\n",
        "libs/web/test/a.test.js": check,
    }
    files["libs/core/package.json"] = json.dumps({"name": "shop-core", "version": "1.0.0", **built})
    files["libs/web/package.json"] = json.dumps({"name": "shop-web", "dependencies": {"shop-core": "*"}, **built})
    snapshot = await set_up(sandbox, tmp_path, best(tmp_path, files, "libs/web/test/a.test.js", "libs/web"))
    work = {
        "libs/core/index.js": File(b"exports.price = 2;\n"),
        "libs/web/index.js": File(b"exports.total = () => require('shop-core').price * 3;\n"),
    }
    assert await passing(sandbox, snapshot) == []
    assert await passing(sandbox, snapshot, work) == ["test/a.test.js > total"]
