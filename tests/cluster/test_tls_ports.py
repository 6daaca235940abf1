"""What real Go servers log when they are probed as extra ports."""

import time

from rig.certificates import authority
from rig.needs import require
from rig.process import Process
from rig.wait import wait_until


def wait_probes(apilb, address, count):
    def passed():
        return apilb.metric("apilb_backend_probe_duration_seconds_count", backend=address)
    wanted = passed() + count
    wait_until(lambda: passed() >= wanted, f"{count} more probes")


def port_health(apilb, backend):
    return apilb.backend(backend)["extra_ports"][0]["health"]


def test_an_apiserver_logs_no_probe_and_its_freeze_is_seen(cluster, start_apilb):
    apiserver = cluster.apiservers[0]
    # Nothing listens on the backend's own port, so only the extra port's probes reach it.
    backend = f"{apiserver.host}:1"
    logged = len(apiserver.process.log)
    apilb = start_apilb("--extra-ports=19345:6443", "--check-interval=100ms", backends=[backend])
    wait_probes(apilb, apiserver.address, 15)
    assert "TLS handshake error" not in apiserver.process.log[logged:]

    apiserver.freeze()
    frozen_at = time.monotonic()
    wait_until(lambda: port_health(apilb, backend) == "unreachable", "the freeze to be seen")
    assert time.monotonic() - frozen_at < 4
    apiserver.thaw()
    wait_until(lambda: port_health(apilb, backend) == "ready", "the port to recover")


def test_an_etcd_that_demands_a_certificate_logs_only_the_first_handshake(namespace, start_apilb,
                                                                          own, tmp_path):
    require("etcd")
    address = "127.0.0.11:2379"
    cert, key = authority().server("etcd")
    etcd = own(Process([
        "etcd", f"--data-dir={tmp_path}/etcd", f"--listen-client-urls=https://{address}",
        f"--advertise-client-urls=https://{address}", f"--cert-file={cert}", f"--key-file={key}",
        "--client-cert-auth", f"--trusted-ca-file={authority().cert}"]))
    wait_until(lambda: "serving client" in etcd.log, lambda: f"etcd to start:\n{etcd.log}")

    def rejections():
        # etcd's own gateway connects too, and may be rejected for its certificate.
        return [line for line in etcd.log.splitlines()
                if "rejected connection" in line and "127.0.0.5" in line]

    apilb = start_apilb("--extra-ports=12379:2379", "--check-interval=100ms",
                        "--source-addresses=127.0.0.5", backends=["127.0.0.11"])
    wait_probes(apilb, address, 20)
    assert len(rejections()) == 1, rejections()
    assert port_health(apilb, "127.0.0.11:6443") == "ready"
