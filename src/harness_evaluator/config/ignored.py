"""The keys and flags of the other harness-evaluator that are accepted and have no effect. See docs/migrating.md."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

from pydantic import ModelWrapValidatorHandler, PrivateAttr, model_validator

from harness_evaluator.config.base import Spec, fold

IGNORED: dict[str, dict[str, str]] = {
    "run": {
        "gateway_host": "`run` starts its own gateway",
        "gateway_port": "`run` starts its own gateway on a free port",
        "gateway_db": "calls are stored with the results",
        "workdir": "workspaces are temporary, and each cell's diff is stored",
        "run_as_user": "containers always run as an unprivileged user",
    },
    "harness": {"observability_tier": "each result records the tier that was observed"},
    "model": {"config": "each harness sends its own settings"},
    "docker_image": {"harness-evaluator-runner": "the runner image is built here, if a container needs it"},
    "options": {"output_format": "adapters read the harness's events"},
    "opencode options": {"mode": "OpenCode runs as shipped"},
    "flags": {
        "--check-gateway": "`run` starts its own gateway",
        "--auto-gateway": "`run` starts its own gateway",
        "--gateway-log": "`run` starts its own gateway",
        "--agent-runtime": "--harness chooses the agent",
    },
}
"""By where it may appear: each name, and why it is not needed here."""


class WithIgnoredKeys(Spec):
    """A mapping that also accepts the keys of `IGNORED[ignored_in]`, and drops them."""

    ignored_in: ClassVar[str]
    _ignored: tuple[str, ...] = PrivateAttr(())

    @model_validator(mode="wrap")
    @classmethod
    def _drop_ignored(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(data, dict):
            return validate(data)
        ignored = {key: value for key, value in data.items() if fold(str(key)) in IGNORED[cls.ignored_in]}
        spec = validate({key: value for key, value in data.items() if key not in ignored})
        spec._ignored = tuple(fold(key) for key, value in ignored.items() if value not in (None, {}))
        return spec

    def notices(self) -> Iterator[str]:
        """A line for each key that is accepted but has no effect."""
        owner = "A model's " if self.ignored_in == "model" else ""
        return (owner + notice(self.ignored_in, key) for key in self._ignored)


def notice(place: str, name: str) -> str:
    return f"{name} is ignored: {IGNORED[place][name]}."


def flag_notices(values: Mapping[str, object]) -> list[str]:
    """A line for each of these flags that was given."""
    return [notice("flags", flag) for flag, value in values.items() if value is not None]


def ignored_options(adapter: str) -> set[str]:
    return {*IGNORED["options"], *IGNORED.get(f"{adapter} options", ())}


def ignored_image(image: str | None) -> str | None:
    """The image's name without its registry and tag, if it is one that we ignore."""
    name = (image or "").rpartition("/")[2].partition(":")[0]
    return name if name in IGNORED["docker_image"] else None
