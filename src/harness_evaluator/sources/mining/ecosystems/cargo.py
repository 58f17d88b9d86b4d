"""Rust packages, alone or in a workspace."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from harness_evaluator.sandbox.tools import on_path
from harness_evaluator.sources.mining.ecosystems.base import Ecosystem, Procedure, Project
from harness_evaluator.sources.mining.ecosystems.programs import is_older
from harness_evaluator.tasks.manifests import table, toml_of, upwards

_NOT_FOR_STABLE_TESTS = re.compile(r"^default$|nightly|unstable|bench|fuzz|no[-_]?std|rustc|docs?([-_]|rs|$)")
_FEATURE_IN_CODE = re.compile(r'\bfeature\s*=\s*"([^"\n]+)"')
_TEST_ROOT = re.compile(r"tests/([^/]+)(?:\.rs|/.*)")
_CONFIGS = (".cargo/config.toml", ".cargo/config")


class CargoEcosystem(Ecosystem):
    name = "Cargo"
    code = re.compile(r"\.rs$")
    manifests = ("Cargo.toml",)
    dependency_files = re.compile(r"(^|/)Cargo\.(toml|lock)$")

    def procedures(self, project: Project) -> Iterator[Procedure]:
        fetches = {"from the lock file": "cargo fetch --locked"} if _workspace(project).has("Cargo.lock") else {}
        fetches["with versions resolved"] = "cargo fetch"
        targets, env = _targets(project), _variables(project)
        for source, setup in fetches.items():
            for which, features in _feature_sets(project):
                options = [f"--features={','.join(features)}"] if features else []
                command = shlex.join(["cargo", "test", *targets, *options])
                yield Procedure(f"Cargo, {source} and {which}", setup, command, project.folder or None, env=env)

    def missing_tool(self, project: Project) -> str | None:
        if not on_path("cargo"):
            return "Install Rust with rustup, and put `cargo` on your PATH."
        needed = table(_manifest(project), "package").get("rust-version")
        if isinstance(needed, dict):
            needed = table(_manifest(_workspace(project)), "workspace", "package").get("rust-version")
        if isinstance(needed, str) and is_older("cargo", "--version", needed):
            return f"Install Rust {needed} or later: rustup update stable"
        return None


def _with_those_above(project: Project) -> list[Project]:
    return [replace(project, folder=folder) for folder in upwards(project.folder)]


def _workspace(project: Project) -> Project:
    return next((above for above in _with_those_above(project) if "workspace" in _manifest(above)), project)


def _variables(project: Project) -> dict[str, str]:
    env = {"CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS": "fallback"}
    # A later compiler has more warnings for `#![deny(warnings)]`. The variable would hide a project's own flags.
    has_flags = any("rustflags" in above.text(name) for above in _with_those_above(project) for name in _CONFIGS)
    return env if has_flags else env | {"RUSTFLAGS": "--cap-lints=warn"}


def _targets(project: Project) -> list[str]:
    """Those that hold the changed tests. With none, all run."""
    found = {option for path in project.own_tests for option in _targets_of(project, path)}
    return ["--tests"] if "--tests" in found else sorted(found)


def _targets_of(project: Project, path: str) -> list[str]:
    manifest = _manifest(project)
    declared = _test_targets(manifest)
    if path in declared:
        return [f"--test={declared[path]['name']}"]
    if path.startswith("src/"):
        has_library = "lib" in manifest or project.has("src/lib.rs")
        has_program = "bin" in manifest or project.has("src/main.rs") or path.startswith("src/bin/")
        return ["--lib"] * has_library + ["--bins"] * has_program
    if (root := _TEST_ROOT.fullmatch(path)) and table(manifest, "package").get("autotests", True):
        files = (f"tests/{root[1]}.rs", f"tests/{root[1]}/main.rs")
        if any(file not in declared and (project.has(file) or file in project.own_tests) for file in files):
            return [f"--test={root[1]}"]
    return ["--tests"]  # a module, which any of them may include


def _test_targets(manifest: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """By the path of its root file."""
    listed = manifest.get("test")
    named = [target for target in listed if "name" in table(target)] if isinstance(listed, list) else []
    return {posixpath.normpath(str(target.get("path", f"tests/{target['name']}.rs"))): target for target in named}


def _feature_sets(project: Project) -> Iterator[tuple[str, list[str]]]:
    """The most come first, since a new test may be behind any feature. But not all features go together."""
    manifest = _manifest(project)
    features = _features(manifest)
    targets = [target for path, target in _test_targets(manifest).items() if path in project.own_tests]
    required = {str(name) for target in targets for name in target.get("required-features", ())}
    stable = {name for name in features if not _NOT_FOR_STABLE_TESTS.search(name)}
    named = stable & {name for path in project.own_tests for name in _FEATURE_IN_CODE.findall(project.text(path))}
    if stable - named - required:
        yield "every stable feature", sorted(stable | required)
    if named - required:
        yield "the features that the tests name", sorted(named | required)
    yield "the default features", sorted(required)


def _features(manifest: dict[str, Any]) -> set[str]:
    """An optional dependency is a feature too, unless another feature names it as `dep:`."""
    declared = table(manifest, "features")
    optional = {name for name, facts in table(manifest, "dependencies").items() if table(facts).get("optional")}
    return {*declared, *(name for name in optional if f"'dep:{name}'" not in str(declared))}


def _manifest(project: Project) -> dict[str, Any]:
    return toml_of(project.tree, project.folder, "Cargo.toml")
