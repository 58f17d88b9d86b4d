"""Grading by a model, through the gateway and under the cell's trace."""

from dataclasses import replace

from harness_evaluator.evaluator import open_ended
from harness_evaluator.providers.upstream import Upstream
from harness_evaluator.records import JUDGE_PHASE, Attempt, StopReason
from harness_evaluator.runner.job import Job
from harness_evaluator.runner.outcomes import OUTCOMES, graded, stopped
from harness_evaluator.runner.site import Worker
from harness_evaluator.scripted import Say
from harness_evaluator.tasks.changes import Change
from harness_evaluator.tasks.snapshot import Snapshot


async def judge(
    site: Worker, job: Job, upstream: Upstream, snapshot: Snapshot, change: Change, attempt: Attempt
) -> Attempt:
    async with site.lease(job, JUDGE_PHASE, upstream, [Say(open_ended.scripted_reply(job.task))]) as lease:
        model = open_ended.FrozenJudge.at(site.gateway.entrance(lease))
        verdict = await open_ended.grade(site.sandbox, snapshot, change, job.limits, model)
    if verdict.error_class != StopReason.JUDGE_ERROR:
        return graded(attempt, verdict)
    fault = lease.health.fault()
    stop = lease.stop or (fault if fault and fault[0] is StopReason.PROVIDER_OUTAGE else None)
    if stop and not OUTCOMES[stop[0]].graded:  # The provider, the key or the budget is at fault, and not the judge.
        return stopped(replace(attempt, verdict=None), stop[0], f"Judge: {stop[1]}")
    return stopped(replace(attempt, verdict=verdict), StopReason.JUDGE_ERROR, verdict.message)
