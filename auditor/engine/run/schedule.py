"""Deciding which shard a free worker runs next.

With a time, each audit is entitled to a share of it, and one that has stopped learning to a smaller share. With only a
number of cases, a shard depends on nothing but shards that it waited for, so the results do not depend on the workers.
"""

import math
from dataclasses import dataclass, field, replace

from auditor.engine.run.totals import Totals
from auditor.engine.search.shard import ANY_NUMBER, MOST_PATIENCE, SWEEP, SWEEP_SHARE, Shard, ShardResult
from auditor.model.saved import Saved
from auditor.targets import definitions

_ROUND_CASES = 400
_ROUND_SECONDS = 3.0
_LEAST_STINT_SECONDS = 30.0
_STINTS_AN_AUDIT = 10
_MOST_FOR_A_MODEL = 120.0
"""A deep network takes seconds a case, so with no budget given its sweep ends after this long."""
_MOST_FOR_A_SOLUTION = 4.0
"""A harness judges many solutions to a definition, and wants each verdict soon."""
_PATIENCE_SHARE = 0.8
"""The most of an audit's time that shrinking and naming one failure may take."""
_USUAL_PATIENCE = 20.0
_STALE_WEIGHT = 0.25
_LAG = 32
"""Without a time, shard i waits for, and knows the findings of, the shards up to i // _LAG."""


@dataclass(frozen=True)
class Budget:
    seconds: float | None
    """Search time for the whole run."""
    cases: int | None
    """For each audit."""
    whole_sweeps: bool = False
    """Every sweep runs to its end, however long that takes."""


@dataclass(eq=False)
class Account:
    totals: Totals
    running: list[Shard] = field(default_factory=list)
    next_index: int = SWEEP
    cases: int = 0
    """Those done, and those handed out."""
    charged: float = 0.0
    """The workers' seconds that its finished shards cost."""

    @property
    def live(self) -> bool:
        return not self.totals.ended_by(math.inf)

    @property
    def committed(self) -> float:
        return self.charged + sum(shard.seconds for shard in self.running if shard.seconds < math.inf)

    @property
    def weight(self) -> float:
        totals = self.totals
        return _STALE_WEIGHT if totals.spent > max(2 * totals.last_news, _LEAST_STINT_SECONDS) else 1.0

    @property
    def served(self) -> float:
        return self.committed / self.weight


class Schedule:
    def __init__(self, all_totals: list[Totals], budget: Budget, seed: int, workers: int) -> None:
        self.accounts = [Account(totals) for totals in all_totals]
        for totals in all_totals:
            totals.siblings = [
                x for x in all_totals if x is not totals and x.job.target.kernel == totals.job.target.kernel
            ]
        self.budget, self.seed, self.workers = budget, seed, workers
        self._timed = budget.seconds is not None
        self._total = (budget.seconds or math.inf) * workers
        self._share = self._total / max(len(all_totals), 1)
        # Moving to another audit costs a worker a process and a compilation, so it stays until it is this far ahead.
        self._stint = max(_LEAST_STINT_SECONDS, self._share / _STINTS_AN_AUDIT if self._timed else 0)

    @property
    def progress(self) -> float:
        by_time = sum(account.charged for account in self.accounts) / self._total
        cases = self.budget.cases or math.inf
        by_cases = sum(account.totals.attempted / cases if account.live else 1 for account in self.accounts)
        return min(max(by_time, by_cases / len(self.accounts)), 1.0)

    def take(self, last: Account | None) -> tuple[Account, Shard] | None:
        """The next shard for a worker whose last one was of this audit, or None if there is nothing to do just now."""
        owed = self._owed()
        ready = [account for account in owed if self._ready(account, owed[account], moving=account is not last)]
        if not ready:
            return None
        source = last and last.totals.job.target.source
        account = min(
            ready, key=lambda a: (a.next_index > SWEEP, len(a.running), a.served, a.totals.job.target.source != source)
        )
        # A long run sweeps everything first, since that is where most findings come from.
        sweeping = account.next_index == SWEEP and self._timed and self._share > self._stint
        if last and last in ready and last.served < account.served + self._stint and not sweeping:
            account = last
        shard = replace(self._shard(account, owed[account]), related=self._related(account))
        if self.budget.whole_sweeps:
            shard = replace(shard, patience=_USUAL_PATIENCE)
        elif self._timed:
            patience = min(self._share, self.budget.seconds or 0) * _PATIENCE_SHARE
            shard = replace(shard, patience=min(patience, MOST_PATIENCE), grace=patience / 2)
        account.next_index += 1
        account.cases += shard.cases
        account.running.append(shard)
        return account, shard

    def finish(self, account: Account, shard: Shard, outcome: ShardResult, seconds: float) -> None:
        account.running.remove(shard)
        # Where workers outnumber audits, some wait for each sweep.
        seconds *= max(self.workers / len(self.accounts), 1) if shard.index == SWEEP else 1
        free_beyond = self._share * SWEEP_SHARE if shard.index == SWEEP and self.budget.whole_sweeps else math.inf
        account.charged += min(seconds, free_beyond)
        if self._timed or shard.index == SWEEP:
            account.cases -= shard.cases - outcome.attempted

    def lose(self, account: Account, shard: Shard, seconds: float) -> None:
        """Charge for an attempt whose worker died. A sweep's time may all have been compiling, which is free."""
        if shard.index != SWEEP:
            account.charged += min(seconds, shard.seconds)

    def _before(self, account: Account) -> list[Account]:
        """The earlier audits of the same kernel, in other formats and directions."""
        earlier = self.accounts[: self.accounts.index(account)]
        return [each for each in earlier if each.totals in account.totals.siblings]

    def _related(self, account: Account) -> tuple[Saved, ...]:
        """Their new findings. Without a time, those are only the ones of the first sweep, which the others wait for."""
        if self._timed:
            found = [saved for each in self._before(account) for saved in each.totals.standing()]
        else:
            found = [saved for each in self._before(account)[:1] for saved in each.totals.standing(SWEEP)]
        return tuple({saved.finding.id: saved for saved in found if saved.finding.state == "new"}.values())

    def _owed(self) -> dict[Account, float]:
        """The seconds that each audit has yet to be given. What the others did not use is shared out."""
        if not self._timed:
            return dict.fromkeys(self.accounts, math.inf)
        live = [account for account in self.accounts if account.live]
        left = self._total - sum(account.committed for account in self.accounts)
        pool, weights = left + sum(account.committed for account in live), sum(account.weight for account in live)
        return {account: min(pool * account.weight / weights - account.committed, left) for account in live}

    def _ready(self, account: Account, owed: float, moving: bool) -> bool:
        if account.next_index == SWEEP:
            return self._timed or all(each.totals.settled > SWEEP for each in self._before(account)[:1])
        horizon, totals = SWEEP if self._timed else account.next_index // _LAG, account.totals
        worthwhile = owed > min(1.0 if moving else 0.05, self._share / 8) and self._cases_left(account) > 0
        return worthwhile and totals.settled > horizon and not (totals.ended_by(horizon) or self._is_quick(account))

    def _is_quick(self, account: Account) -> bool:
        """With no budget given, a solution to a definition gets the start of its sweep, its workloads and no more."""
        return self.budget.whole_sweeps and account.totals.job.target.source.startswith(definitions.SCHEME)

    def _cases_left(self, account: Account) -> float:
        return (self.budget.cases or math.inf) - account.cases

    def _shard(self, account: Account, owed: float) -> Shard:
        totals, index = account.totals, account.next_index
        share = min(self._share, self.budget.seconds or math.inf)
        slowest = min(totals.job.timeout / 2, max(share / 8, 0.5))
        if index == SWEEP:
            seconds, slowest = (math.inf, totals.job.timeout / 2) if self.budget.whole_sweeps else (share, slowest)
            if self.budget.whole_sweeps and totals.job.target.has_own_shape:
                seconds = _MOST_FOR_A_MODEL
            if self._is_quick(account):
                seconds, slowest = _MOST_FOR_A_SOLUTION, _MOST_FOR_A_SOLUTION / 4
            return Shard(totals.job, SWEEP, self.seed, self.budget.cases or ANY_NUMBER, seconds, slowest, totals.known)
        cases = int(min(self._cases_left(account), _ROUND_CASES))
        if not self._timed:
            return Shard(totals.job, index, self.seed, cases, math.inf, slowest, totals.standing(index // _LAG))
        sharing = max(self.workers // sum(each.live for each in self.accounts) - len(account.running), 1)
        return Shard(
            totals.job, index, self.seed, cases, min(owed / sharing, _ROUND_SECONDS), slowest, totals.standing()
        )
