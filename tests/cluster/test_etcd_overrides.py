"""An apiserver that keeps its events in a second etcd, and loses that one."""

import uuid

from rig.process import Process
from rig.wait import holds_for, wait_until
from rig.watch import watch_each

EVENTS_URL = "http://127.0.0.3:2379"


def test_its_other_watches_work_and_are_kept(cluster, start_apilb, own, tmp_path):
    events = own(Process(["etcd", f"--data-dir={tmp_path}/etcd",
                          "--listen-peer-urls=http://127.0.0.3:2380",
                          f"--listen-client-urls={EVENTS_URL}",
                          f"--advertise-client-urls={EVENTS_URL}"]))
    victim, other = cluster.fourth, cluster.apiservers[0]
    victim.start(f"--etcd-servers-overrides=/events#{EVENTS_URL}")
    victim.wait_ready()
    apilb = start_apilb("--evict-unready-after=1s", backends=[victim, other])
    apilb.wait_ready()
    watches = [own(each) for each in watch_each(apilb.address, [victim.name, other.name], 3)]

    events.kill()
    both = "failed checks: etcd-override-0, etcd-override-readiness-0"
    apilb.wait_backend(victim, health="unready", reason=both)
    # That is longer than the next answer takes, with which clients would begin to be moved off.
    holds_for(6, lambda: apilb.backend(victim)["reason"] == both)
    assert "backend_moving_off" not in apilb.log

    name = str(uuid.uuid4())
    cluster.kubectl("create", "configmap", name, "--namespace=kube-node-lease")
    wait_until(lambda: all(name.encode() in watch.received for watch in watches), "the event")
    assert not any(watch.ended for watch in watches)
