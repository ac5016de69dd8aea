"""A worker's processes are replaced when they grow old, and the search does not notice."""

import auditor
from auditor.engine.processes import worker_client as workers


def test_replacing_a_worker_before_every_request_changes_no_result(monkeypatch):
    started, start = [], workers.Child

    def audit():
        return auditor.audit("numpy.gemv", dtypes=["float32"], cases=20, seed=1, workers=1, device="cpu").audits[0]

    kept = audit()
    monkeypatch.setattr(workers, "_LIFE_SECONDS", 0.0)
    monkeypatch.setattr(workers, "Child", lambda *args, **kwargs: started.append(start(*args, **kwargs)) or started[-1])
    assert audit().profile == kept.profile
    assert len(started) >= 3 and all(child.process.poll() is not None for child in started)
