"""The ceiling and the floor of a leaderboard. Neither calls a model."""

from harness_evaluator.adapters.base import AdapterInfo, AdapterResult, BaseAdapter, result_of


class Oracle(BaseAdapter):
    info = AdapterInfo("oracle", "Oracle", "Applies the task's reference solution.")

    _applied = False

    async def run(self, task_prompt: str, timeout: float | None = None) -> AdapterResult:
        if script := self.session.solution_script:
            return result_of(await self.launch(["sh", "-e"], script, timeout), final_message="Ran the reference.")
        task, apply = self.session.task, self.session.apply
        if not (task and task.solution_patch and apply):
            return AdapterResult(exit_code=1, error="the task has no solution_patch")
        if not self._applied:
            await apply(task.solution_patch)
            self._applied = True
        return AdapterResult(final_message="Applied the reference solution.")


class Noop(BaseAdapter):
    info = AdapterInfo("noop", "No-op", "Changes nothing.")

    async def run(self, task_prompt: str, timeout: float | None = None) -> AdapterResult:
        return AdapterResult()
