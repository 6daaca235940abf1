"""What apilb promises its clients in a fault, as assertions on the outcomes of a Trial."""

import time
from typing import Callable, Mapping

from rig.apilb import Apilb
from rig.faults import Outcomes
from rig.trial import Backend, Trial
from rig.wait import wait_until

SLOW_START = 10.0


def assert_unnoticed(outcomes: Outcomes) -> None:
    for name, outcome in outcomes.items():
        assert not outcome.failed, f"{name}: new connections failed: {outcome.failed}"
        assert not outcome.cut, f"{name}: watches were cut: {outcome.cut}"


def assert_freed(outcomes: Outcomes, within: float) -> None:
    for name, outcome in outcomes.items():
        assert outcome.freed_after is not None and outcome.freed_after <= within, (
            f"{name}: clients were freed after {outcome.freed_after} s")


def assert_dead_backend_hidden(outcomes: Outcomes) -> None:
    """For a backend that froze or vanished."""
    assert_unnoticed(outcomes)
    for name, outcome in outcomes.items():
        assert outcome.longest_wait <= 1.5, f"{name}: one waited {outcome.longest_wait:.2f} s"
        assert_freed({name: outcome}, 2.5 if name.endswith("faster") else 6)


def assert_gentle_comeback(trial: Trial, apilbs: Mapping[str, Apilb], backend: Backend,
                           is_ready: Callable[[], bool]) -> Outcomes:
    """Follows a dead backend that has just been started. `is_ready` asks it directly."""
    started = unready_at = time.monotonic()

    def became_ready() -> bool:
        nonlocal unready_at
        asked_at = time.monotonic()
        if is_ready():
            return True
        unready_at = asked_at
        return False

    wait_until(became_ready, f"{backend.name} to be ready", timeout=240)
    ramps = {}
    for name, apilb in apilbs.items():
        entry = apilb.wait_backend(backend.address, health="ready")
        ramps[name] = time.monotonic() - entry["health_age_seconds"]
    time.sleep(SLOW_START)
    outcomes = trial.finish(backend, lost=True)
    assert_unnoticed(outcomes)
    for name, outcome in outcomes.items():
        since = [visit for visit in outcome.visits if visit.began > started]
        assert not [visit for visit in since if visit.error], f"{name}: failures after the start"
        served = [visit for visit in since if visit.server == backend.name]
        assert served, f"{name}: it never got a connection"
        assert min(visit.ended for visit in served) > unready_at, f"{name}: used before ready"
        early = [visit.server for visit in since if 0 <= visit.began - ramps[name] < SLOW_START / 3]
        share = early.count(backend.name) / len(early)
        assert share < 1 / len(trial.backends) / 2, f"{name}: its early share was {share:.2f}"
    return outcomes
