"""The schedule and the run's loop, with made-up workers and a made-up clock."""

import heapq
import random
from concurrent.futures import Future
from itertools import count

import pytest

from auditor.engine.processes.rpc import Died
from auditor.engine.run.plan import Request, plan
from auditor.engine.run.run import Run
from auditor.engine.run.schedule import Budget, Schedule
from auditor.engine.run.totals import Totals
from auditor.engine.search.shard import SWEEP, ShardResult
from auditor.model.profile import Errors, Profile
from auditor.model.result import Result
from auditor.targets.loading import load


def schedule_of(budget, workers):
    jobs = plan([each.target for each in load("numpy.gemv")], Request())
    return Schedule([Totals(job, (), lambda saved, source: None) for job in jobs], budget, 0, workers)


def outcome_of(shard, **more):
    cases = min(shard.cases, 200 if shard.index != SWEEP else 120)
    errors = Errors([cases], 0.5, random.Random(shard.index).random())
    profile = Profile(cases=cases, elements=cases, constrained=cases, by_condition=[errors])
    return ShardResult(**{"profile": profile, "seconds": min(shard.seconds, 2.0), "attempted": cases} | more)


def simulate(schedule, search=outcome_of, jitter=lambda: 0.0):
    """The time at which the last worker finishes."""
    now, busy, last, order = 0.0, [], dict.fromkeys(range(schedule.workers)), count()
    while True:
        for slot in set(last) - {entry[2] for entry in busy}:
            if taken := schedule.take(last[slot]):
                last[slot], outcome = taken[0], search(taken[1])
                heapq.heappush(busy, (now + outcome.seconds + jitter(), next(order), slot, *taken, outcome))
        if not busy:
            return now
        now, _, _, account, shard, outcome = heapq.heappop(busy)
        account.totals.add(shard, outcome)
        schedule.finish(account, shard, outcome, outcome.seconds)


@pytest.mark.parametrize("workers", [1, 2, 16])
@pytest.mark.parametrize("seconds", [10, 300])
def test_a_run_takes_its_time_on_any_number_of_workers(workers, seconds):
    assert simulate(schedule_of(Budget(seconds, None), workers)) == pytest.approx(seconds, abs=2.5)


def test_time_goes_to_the_audit_that_is_still_learning_and_none_to_one_that_stopped():
    def search(shard):
        if shard.job.label == "float16":
            return outcome_of(shard, stop=("error", "broken"))
        ratio = 1.1**shard.index if shard.job.label == "float32" else 0.5
        return outcome_of(shard, profile=Profile(cases=1, max_ratio=ratio))

    schedule = schedule_of(Budget(600, None), 2)
    assert simulate(schedule, search) == pytest.approx(600, abs=3)
    spent = {account.totals.job.label: account.totals.spent for account in schedule.accounts}
    assert spent["float32"] > 3 * spent["float64"] > 100 * spent["float16"]


def test_a_number_of_cases_gives_the_same_result_whatever_order_the_shards_end_in():
    def audits(workers):
        schedule = schedule_of(Budget(None, 60_000), workers)
        simulate(schedule, lambda shard: outcome_of(shard, never_returns=shard.index == 2), lambda: 9 * random.random())
        return [account.totals.audit for account in schedule.accounts]

    assert audits(1) == audits(7) == audits(64)


class Scripted:
    def __init__(self, search):
        self.search = search

    def submit(self, method, shard, notified):
        future = Future()
        try:
            future.set_result(self.search(shard))
        except Exception as error:
            future.set_exception(error)
        return future


def run_with(search, handler=lambda event: None):
    run = Run(schedule_of(Budget(None, 200), 1), [Scripted(search)], Result(seed=0, audits=[]), handler)
    return {audit.dtype: audit for audit in run.run(stopped=lambda: False).audits}


def test_an_internal_error_in_one_audit_loses_nothing_else():
    def search(shard):
        if shard.job.label == "float32" and shard.index != SWEEP:
            raise KeyError("oops")
        return outcome_of(shard)

    audits = run_with(search)
    assert [(audit.status, audit.cases) for audit in audits.values()] == [("pass", 200), ("error", 120), ("pass", 200)]
    assert "KeyError: 'oops' (test_schedule.py, line" in audits["float32"].reason


def test_a_lost_shard_is_run_again_but_not_for_ever():
    calls = count()

    def search(shard):
        if shard.job.label == "float16" or next(calls) % 3:
            raise Died(-9)
        return outcome_of(shard)

    audits = run_with(search)
    assert audits["float32"].cases == audits["float64"].cases == 200
    assert audits["float16"].reason == "its worker was killed by SIGKILL again and again"


def test_a_worker_that_always_dies_costs_no_result():
    def dies(shard):
        raise Died(-9)

    workers = [Scripted(outcome_of), Scripted(dies)]
    run = Run(schedule_of(Budget(None, 200), 2), workers, Result(seed=0, audits=[]), lambda event: None)
    assert [(audit.status, audit.cases) for audit in run.run(stopped=lambda: False).audits] == [("pass", 200)] * 3
