"""Asking a model for scores."""

import os
from dataclasses import replace
from typing import Self

from harness_evaluator.config import AuthMode, ModelSpec, Provider, Rubric, TaskSpec
from harness_evaluator.config.run import DEFAULT_JUDGE
from harness_evaluator.errors import InputError, JudgeError
from harness_evaluator.evaluator.open_ended.prompt import JudgeVersion, excerpt, render, schema_in
from harness_evaluator.evaluator.open_ended.reply import JudgeResult, read_result
from harness_evaluator.gateway.standalone import TRACE_HEADER
from harness_evaluator.providers import backend_for
from harness_evaluator.providers.client import CallError, ask
from harness_evaluator.providers.upstream import Upstream, base_url_of

MAX_OUTPUT_TOKENS = 16_000
"""The scores need few. The rest is room for a model that reasons first."""


def check_judge(model: ModelSpec) -> None:
    """Raise `InputError` if the model entry cannot serve as a judge."""
    if model.auth_mode is not AuthMode.API_KEY:
        raise InputError(f"judge: auth_mode: a {model.auth_mode} login serves only its own harness. Use an API key.")


class FrozenJudge:
    """A model with a versioned prompt. With no `api_key`, it reads the provider's usual variable."""

    def __init__(
        self,
        version: JudgeVersion = JudgeVersion.V1_0,
        api_key: str | None = None,
        model: str = DEFAULT_JUDGE.name,
        gateway_url: str | None = None,
        provider: str = "anthropic",
    ) -> None:
        self.version = JudgeVersion(version)
        self.api_key = api_key
        self.gateway_url = gateway_url
        self._entry = ModelSpec.parse({"name": model, "provider": provider}, "judge")

    @classmethod
    def at(cls, upstream: Upstream) -> Self:
        """The judge that a run file's `judge:` entry describes, called through a gateway."""
        check_judge(upstream.model)
        judge = cls(api_key=upstream.key, gateway_url=upstream.base_url)
        judge._entry = upstream.model
        return judge

    @property
    def model(self) -> str:
        return self._entry.name

    @property
    def provider(self) -> Provider:
        return self._entry.provider

    def get_prompt(self, task: TaskSpec, diff: str, rubric: Rubric) -> str:
        return render(self.version, task, excerpt(diff, task.expected_files), rubric)

    async def judge(self, task: TaskSpec, diff: str, rubric: Rubric, trace_id: str | None = None) -> JudgeResult:
        """The scores, or a result whose `error` says why there are none."""
        if not rubric.criteria:
            raise InputError("The rubric has no criteria. Add one.")
        prompt, text = self.get_prompt(task, diff, rubric), ""
        try:
            text = await self._call_llm(prompt, trace_id)
            result = read_result(text, rubric)
        except Exception as error:  # noqa: BLE001 (a subclass may call its model with any client)
            problem = str(error) if isinstance(error, JudgeError) else f"The judge failed: {error!r}"
            result = JudgeResult({}, {}, "", text, error=problem)
        if cut := excerpt(diff, task.expected_files).cut:
            result = replace(result, caveats=(f"The diff was cut for the judge: {cut}.", *result.caveats))
        return replace(result, judge_version=self.version.value)

    async def _call_llm(self, prompt: str, trace_id: str | None = None) -> str:
        """The model's whole answer. Raises `JudgeError` if there is none."""
        # The trace id names the harness, so only a gateway may see it.
        headers = {TRACE_HEADER: trace_id} if trace_id and self.gateway_url else {}
        try:
            answer = await ask(self._upstream(), prompt, MAX_OUTPUT_TOKENS, schema_in(prompt), headers)
        except CallError as error:
            raise JudgeError(f"The judge's call {error}") from None
        if answer.stop == "refused":
            raise JudgeError(f"The judge refused to answer. {answer.text:.200}".strip())
        if answer.stop == "cut_off":
            raise JudgeError("The judge's reply was cut off before its end.")
        return answer.text

    def _upstream(self) -> Upstream:
        variable = backend_for(self._entry).key_variable
        key = (self.api_key or os.environ.get(variable or "", "")).strip()
        if not key and not self.gateway_url:
            raise JudgeError(f"The judge has no key. Set {variable}, or pass api_key.")
        return Upstream(
            self._entry, key, (self.gateway_url or base_url_of(self._entry)).rstrip("/").removesuffix("/v1")
        )
