"""Any program as a harness."""

from typing import Annotated

from pydantic import StringConstraints

from harness_evaluator.adapters.base import SDK_VARIABLES, AdapterInfo, BaseAdapter
from harness_evaluator.config.base import Spec
from harness_evaluator.wire import Api


class ShellCommand(BaseAdapter):
    info = AdapterInfo("command", "Command", "Runs config.command, with the prompt on stdin.", apis=tuple(Api))

    class Options(Spec):
        command: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

    def get_command(self) -> list[str]:
        return ["sh", "-c", self.options.command]

    def get_env(self) -> dict[str, str]:
        env = {"HARNESS_EVALUATOR_MODEL": self.model.name}
        if self.model.effort:
            env["HARNESS_EVALUATOR_EFFORT"] = self.model.effort
        for url, suffix, key in (SDK_VARIABLES[api] for api in self.endpoint_apis):
            env |= {url: self.session.base_url + suffix, key: self.session.token}
        return env

    def applies(self, setting: str) -> bool:
        return setting == "effort"
