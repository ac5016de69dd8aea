"""A run: handing shards to workers, merging what comes back, and telling the reporters."""

import re
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any

from msgspec.structs import replace

from auditor.engine.events import Finished, Found, Handler, Progressed
from auditor.engine.processes.rpc import Died
from auditor.engine.processes.worker_client import Worker
from auditor.engine.run.schedule import Account, Schedule
from auditor.engine.run.totals import Totals
from auditor.engine.search.own_shape import findings_of
from auditor.engine.search.shard import Shard, ShardResult
from auditor.errors import UsageError
from auditor.model.result import Result
from auditor.model.saved import Saved
from auditor.targets.target import Target

_MOST_LOSSES = 8
"""How often in a row a piece of work may lose its worker before it is given up."""
_TICK = 0.2

_Message = Future[ShardResult] | ShardResult | Saved | str | int | float


def describe(sources: Sequence[str], workers: Sequence[Worker]) -> list[Target]:
    """The targets that the sources name. They are imported in the workers' kernel processes, never here."""

    def asked(i: int) -> Future[Any]:
        return workers[i % len(workers)].submit("describe", sources[i], lambda notice: None)

    targets = []
    for i, future in enumerate([asked(i) for i in range(len(sources))]):
        for _ in range(_MOST_LOSSES):
            future = asked(i) if isinstance(future.exception(), Died) else future
        if isinstance(future.exception(), Died):
            raise UsageError(f"{sources[i]} does not load: its process keeps being {future.exception()}")
        targets += future.result()
    return targets


@dataclass(eq=False)
class _RunningShard:
    """A shard in a worker's hands."""

    slot: int
    account: Account
    shard: Shard
    began: float = field(default_factory=time.monotonic)
    cases: int = 0
    interim: ShardResult | None = None
    tabled: float | None = None
    failure: str = ""
    """What it has seen and is still shrinking."""
    losses: list[int] = field(default_factory=list)
    """The slots that died with it."""


class Run:
    def __init__(self, schedule: Schedule, workers: Sequence[Worker], blank: Result, handler: Handler) -> None:
        self._schedule, self._workers, self._blank, self._handler = schedule, workers, blank, handler
        self._inbox: SimpleQueue[tuple[_RunningShard, _Message]] = SimpleQueue()
        self._busy: dict[int, _RunningShard] = {}
        self._orphans: list[_RunningShard] = []
        self._last: dict[int, Account] = {}
        self._visited: set[tuple[int, Account]] = set()
        self._began = time.monotonic()

    def run(self, stopped: Callable[[], bool]) -> Result:
        """Search until the budget is spent or `stopped()`. However it ends, the reporters hear of everything so far."""
        complete, told = False, 0.0
        try:
            with suppress(KeyboardInterrupt):
                while not stopped() and not (complete := not self._dispatch()):
                    if time.monotonic() - told > _TICK:
                        self._tell_progress()
                        told = time.monotonic()
                    with suppress(Empty):
                        self._receive(*self._inbox.get(timeout=_TICK))
            for _ in range(self._inbox.qsize()):
                self._receive(*self._inbox.get())
        finally:
            for running in self._busy.values():
                if running.interim and running.interim.profile.constrained:
                    running.account.totals.add(running.shard, running.interim)
                if running.failure:
                    running.account.totals.note_unfinished(running.failure, running.shard.index)
            result = replace(self._result(), complete=complete)
            self._handler(Finished(result))
        return result

    def _dispatch(self) -> bool:
        for slot in range(len(self._workers)):
            if slot not in self._busy and (running := self._next_for(slot)):
                running.slot, self._busy[slot], self._last[slot] = slot, running, running.account
                self._submit(running)
        return bool(self._busy)

    def _next_for(self, slot: int) -> _RunningShard | None:
        """Choose a worker's next shard. One that lost its worker goes to another, unless nothing else is left."""
        if not (running := next((each for each in self._orphans if slot not in each.losses), None)):
            if taken := self._schedule.take(self._last.get(slot)):
                return _RunningShard(slot, *taken)
            running = next(iter(self._orphans), None)
        if running:
            self._orphans.remove(running)
            running.began = time.monotonic()
        return running

    def _submit(self, running: _RunningShard) -> None:
        def post(message: Any) -> None:
            self._inbox.put((running, message))

        self._workers[running.slot].submit("search", running.shard, post).add_done_callback(post)

    def _receive(self, running: _RunningShard, message: _Message) -> None:
        running.failure = message if isinstance(message, str) else ""
        if isinstance(message, str):
            return
        if isinstance(message, float):
            running.tabled = message
        elif isinstance(message, int):
            running.cases = message
        elif isinstance(message, ShardResult):
            running.interim = message
        elif isinstance(message, Saved):
            self._note(running.account.totals, message, running.shard)
        elif isinstance(error := message.exception(), Died) and len(running.losses) < _MOST_LOSSES:
            running.losses.append(running.slot)
            self._schedule.lose(running.account, running.shard, time.monotonic() - running.began)
            self._orphans.append(self._busy.pop(running.slot))
        else:
            self._finish(running, ShardResult(stop=("error", _reason(error))) if error else message.result())

    def _finish(self, running: _RunningShard, outcome: ShardResult) -> None:
        account, shard = running.account, running.shard
        for saved in outcome.found:
            self._note(account.totals, saved, shard)
        account.totals.add(shard, outcome)
        for finding in findings_of(outcome.sweep.own_shape if outcome.sweep else None):
            self._handler(Found(self._result(), account.totals.audit, finding))
        # The first compilation and shrinking are free. Loading again, after a move or a crash, is not.
        free = outcome.found or (running.slot, account) not in self._visited
        self._visited.add((running.slot, account))
        self._schedule.finish(account, shard, outcome, outcome.seconds if free else time.monotonic() - running.began)
        del self._busy[running.slot]

    def _note(self, totals: Totals, saved: Saved, shard: Shard) -> None:
        if stored := totals.note(saved, shard.index):
            self._handler(Found(self._result(), totals.audit, stored.finding))

    def _result(self) -> Result:
        audits = [account.totals.audit for account in self._schedule.accounts]
        return replace(self._blank, seconds=round(time.monotonic() - self._began, 1)).with_audits(audits)

    def _tell_progress(self) -> None:
        result, busy = self._result(), self._busy.values()
        active = dict.fromkeys(f"{running.shard.job.target.name} {running.shard.job.label}" for running in busy)
        cases = sum(audit.cases for audit in result.audits) + sum(running.cases for running in busy)
        tabled = tuple(running.tabled for running in busy if running.tabled is not None)
        self._handler(Progressed(result, self._schedule.progress, cases, tuple(active), tabled))


def _reason(error: BaseException) -> str:
    if isinstance(error, Died):
        return f"its worker was {error} again and again"
    if isinstance(error, UsageError):
        return str(error)
    # A child's traceback arrives as a note, which comes last.
    places = re.findall(r'File ".*?([^/"]+)", (line \d+)', "".join(traceback.format_exception(error)))
    where = f" ({', '.join(places[-1])})" if places else ""
    return f"the auditor's own error, not the kernel's: {type(error).__name__}: {error}{where}"
