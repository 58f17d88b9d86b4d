"""The user's proxy and registry settings for Go, Cargo, Maven and Gradle. Only a task's set-up gets them."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import platformdirs

from harness_evaluator.errors import SetupError
from harness_evaluator.sandbox.install import read_text, read_toml

_GO = re.compile(r"GO(PROXY|NOPROXY|PRIVATE|SUMDB|NOSUMDB|INSECURE)")
_CARGO = re.compile(r"CARGO_(HTTP_(PROXY|TIMEOUT|MULTIPLEXING)|NET_(RETRY|GIT_FETCH_WITH_CLI)|REGISTRIES_\w+_TOKEN)")
_CARGO_INDEX = re.compile(r"CARGO_REGISTRIES_(\w+)_INDEX")
_MAVEN_SOURCES = ("mirror", "repository", "pluginRepository")
_GRADLE = re.compile(r"systemProp\.(https?\.(proxy\w+|nonProxyHosts)|socksProxy\w+)")
_USER_IN_URL = re.compile(r"(?<=://)[^/@]*@")


@dataclass(frozen=True, slots=True)
class RegistrySettings:
    env: Mapping[str, str] = field(default_factory=dict)
    private: Mapping[str, str] = field(default_factory=dict)
    """Files that may hold a password, by their path from the home folder."""
    lasting: Mapping[str, str] = field(default_factory=dict)
    """Files that hold none, and without which the tool would not find what it has fetched."""


def go_settings() -> RegistrySettings:
    written = Path(os.environ.get("GOENV") or platformdirs.user_config_path("go") / "env")
    found = _assignments(read_text(written)) | dict(os.environ)
    return RegistrySettings({name: value for name, value in found.items() if _GO.fullmatch(name)})


def cargo_settings() -> RegistrySettings:
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    config = read_toml(home / "config.toml") | read_toml(home / "config")
    credentials = {"registries": read_toml(home / "credentials.toml").get("registries", {})}
    found = dict(_as_variables("CARGO", config)) | dict(_as_variables("CARGO", credentials)) | dict(os.environ)
    env = {name: value for name, value in found.items() if _CARGO.fullmatch(name)}
    if certificates := found.get("CARGO_HTTP_CAINFO"):
        env["CARGO_HTTP_CAINFO"] = certificates
    return RegistrySettings(env, lasting={".cargo/config.toml": "".join(_cargo_sources(config, found))})


def _as_variables(prefix: str, table: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        name = f"{prefix}_{key.upper().replace('-', '_')}"
        if isinstance(value, dict):
            yield from _as_variables(name, value)
        else:
            yield name, str(value).lower() if isinstance(value, bool) else str(value)


def _cargo_sources(config: Mapping[str, Any], variables: Mapping[str, str]) -> Iterator[str]:
    """Cargo files a crate under the address that it came from, so the addresses are needed offline too."""
    registries = {name.upper().replace("-", "_"): name for name in config.get("registries", {})}
    for variable, address in variables.items():
        if found := _CARGO_INDEX.fullmatch(variable):
            name = registries.get(found[1], found[1].lower().replace("_", "-"))
            yield f"[registries.'{name}']\nindex = '{_USER_IN_URL.sub('', address)}'\n"
    sources = config.get("source", {})
    # A box cannot see a folder of vendored crates.
    folders = {name for name, source in sources.items() if source.keys() & {"directory", "local-registry"}}
    for name, source in sources.items():
        if name not in folders and source.get("replace-with") not in folders:
            yield f"[source.'{name}']\n"
            yield from (f"{key} = '{_USER_IN_URL.sub('', str(value))}'\n" for key, value in source.items())


def maven_settings() -> RegistrySettings:
    """The mirrors, proxies and repositories of settings.xml, and the passwords of those alone."""
    path = Path.home() / ".m2/settings.xml"
    try:
        settings = ElementTree.fromstring(read_text(path) or "<settings/>")
    except ElementTree.ParseError as error:
        raise SetupError(f"{path} is not valid XML: {error}") from None
    for element in settings.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.text = re.sub(r"\$\{env\.(\w+)\}", lambda name: os.environ.get(name[1], ""), element.text or "")
    _keep(settings, {"mirrors", "proxies", "servers", "profiles", "activeProfiles"})
    for profile in settings.iterfind("profiles/profile"):
        _keep(profile, {"id", "activation", "repositories", "pluginRepositories"})
    used = {found.findtext("id") for found in settings.iter() if found.tag in _MAVEN_SOURCES}
    for servers in settings.iterfind("servers"):
        servers[:] = [server for server in servers if server.findtext("id") in used]
    text = ElementTree.tostring(settings, encoding="unicode")
    return RegistrySettings(private={".m2/settings.xml": text} if used or settings.findall("proxies/proxy") else {})


def _keep(element: ElementTree.Element, tags: set[str]) -> None:
    element[:] = [child for child in element if child.tag in tags]


def gradle_settings() -> RegistrySettings:
    home = Path(os.environ.get("GRADLE_USER_HOME") or Path.home() / ".gradle")
    found = _assignments(read_text(home / "gradle.properties"))
    text = "".join(f"{key}={value}\n" for key, value in found.items() if _GRADLE.fullmatch(key))
    return RegistrySettings(private={".gradle/gradle.properties": text} if text else {})


def _assignments(text: str) -> dict[str, str]:
    return {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in text.splitlines())}
