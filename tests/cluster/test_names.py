"""Backends given by name, with a real DNS server."""

import signal
import socket

import pytest

from rig import needs
from rig.client import answers, get
from rig.process import Process
from rig.wait import holds_for, wait_until


class Dns(Process):
    """dnsmasq for the domain "test". It passes on "hang.test" to `void`, which never answers."""

    def __init__(self, directory):
        self.void = socket.socket(type=socket.SOCK_DGRAM)
        self.void.bind(("127.0.0.1", 0))
        self.void.settimeout(30)
        self._hosts = directory / "hosts"
        self._hosts.touch()
        (directory / "resolv.conf").write_text("nameserver 127.0.0.1\noptions timeout:30\n")
        # Runs a program with that file, in a mount namespace of its own.
        self.prefix = ["unshare", "--mount", "sh", "-c",
                       'mount --bind "$0" /etc/resolv.conf && exec "$@"', directory / "resolv.conf"]
        super().__init__([
            "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts",
            "--listen-address=127.0.0.1", "--bind-interfaces", "--local=/test/", "--log-queries",
            f"--addn-hosts={self._hosts}",
            f"--server=/hang.test/127.0.0.1#{self.void.getsockname()[1]}"])
        wait_until(lambda: str(self._hosts) in self.log, lambda: f"dnsmasq:\n{self.log}")

    def set(self, name, *backends):
        loads = self.log.count(f"read {self._hosts}")
        self._hosts.write_text("".join(f"{backend.host} {name}\n" for backend in backends))
        self.signal(signal.SIGHUP)
        wait_until(lambda: self.log.count(f"read {self._hosts}") > loads, "dnsmasq to read it")

    def close(self):
        super().close()
        self.void.close()


@pytest.fixture
def dns(namespace, own, tmp_path):
    needs.require("dnsmasq", "unshare", "mount")
    return own(Dns(tmp_path))


def wait_listed(apilb, *backends):
    wanted = {backend.address for backend in backends}
    wait_until(lambda: set(apilb.backends()) == wanted, lambda: f"{wanted}: {apilb.backends()}")


def test_a_name_appears_moves_and_outlives_its_record(dns, start_apilb, start_stand_in):
    old, kept, new = (start_stand_in(host=host, port=6443)
                      for host in ("127.0.0.2", "127.0.0.3", "::1"))
    apilb = start_apilb(backends=["cp.test"], prefix=dns.prefix)
    assert apilb.wait_backend("cp.test:6443", health="unresolved")["reason"]

    dns.set("cp.test", old, kept)
    wait_listed(apilb, old, kept)
    apilb.wait_ready()
    assert apilb.backend(old)["name"] == "cp.test"
    assert set(answers(apilb.address, 40)) == {old.name, kept.name}

    dns.set("cp.test", kept, new)
    wait_listed(apilb, kept, new)
    apilb.wait_ready()
    assert set(answers(apilb.address, 40)) == {kept.name, new.name}

    dns.set("cp.test")
    failures = dns.log.count("NXDOMAIN")
    wait_until(lambda: dns.log.count("NXDOMAIN") > failures, "a look-up that fails")
    holds_for(1, lambda: set(apilb.backends()) == {kept.address, new.address})


def test_a_resolver_that_hangs_stops_nothing_else(dns, start_apilb, start_stand_in):
    named, added = (start_stand_in(host=host, port=6443) for host in ("127.0.0.2", "127.0.0.3"))
    dns.set("cp.test", named)
    apilb = start_apilb(backends=["a.hang.test", "cp.test"], prefix=dns.prefix)
    assert b"hang" in dns.void.recv(512)

    # The look-up hangs for a minute, and each of these waits is shorter.
    apilb.wait_ready(named)
    assert get(apilb.address).server == named.name
    apilb.ctl("add", f"b.hang.test,{added.address}")
    apilb.wait_ready(added)
    apilb.ctl("reload")
    assert apilb.backend(named)["health"] == "ready"
    assert apilb.backend("a.hang.test:6443")["health"] == "unresolved"
    apilb.stop()
