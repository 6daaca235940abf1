"""--engine, under real seccomp filters."""

import signal

import pytest

from rig import needs
from rig.client import get
from rig.filters import forbidding
from rig.tcp import connect

ALL_CALLS = "io_uring_setup,io_uring_enter,io_uring_register"


def denying(penalty, calls=ALL_CALLS):
    return forbidding(penalty, calls)


def assert_relays(apilb):
    assert len(get(apilb.address, "/large?bytes=3000000").body) == 3_000_000


def test_auto_takes_io_uring_where_it_is_allowed(start_apilb, start_stand_in):
    needs.require_io_uring()
    apilb = start_apilb(backends=[start_stand_in()])
    assert apilb.status()["engine"] == "io_uring"
    assert_relays(apilb)


@pytest.mark.parametrize("penalty, calls, cause", [
    ("EPERM", ALL_CALLS, "not permitted"),
    ("ENOSYS", ALL_CALLS, "not implemented"),
    ("EPERM", "io_uring_enter", "not permitted"),
])
def test_auto_falls_back_and_says_why(start_apilb, start_stand_in, penalty, calls, cause):
    apilb = start_apilb(backends=[start_stand_in()], prefix=denying(penalty, calls))
    assert apilb.status()["engine"] == "epoll"
    assert_relays(apilb)
    apilb.stop()
    assert any("io_uring" in line and cause in line for line in apilb.log.splitlines())


def test_a_ring_that_cannot_register_anything_still_relays(start_apilb, start_stand_in):
    assert_relays(start_apilb(backends=[start_stand_in()],
                              prefix=denying("EPERM", "io_uring_register")))


def test_asking_for_a_forbidden_io_uring_is_an_error(start_apilb):
    apilb = start_apilb(engine="io_uring", prefix=denying("EPERM"), wait=False)
    assert apilb.wait() > 0
    assert "io_uring" in apilb.log


def test_epoll_never_touches_io_uring(start_apilb, start_stand_in):
    assert start_apilb(prefix=denying("KILL"), wait=False).wait() == -signal.SIGSYS
    assert_relays(start_apilb(backends=[start_stand_in()], engine="epoll", prefix=denying("KILL")))


def test_epoll_keeps_its_deadlines_where_timerfd_is_forbidden(start_apilb, start_stand_in, own):
    apilb = start_apilb("--idle-timeout=1s", backends=[start_stand_in()], engine="epoll",
                        prefix=denying("EPERM", "timerfd_create"))
    assert_relays(apilb)
    assert own(connect(apilb.address)).read_to_end() == (b"", "reset")
