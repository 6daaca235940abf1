"""An upgrade in place in front of real kube-apiservers."""

from rig.installation import Installation
from rig.load import Load
from rig.needs import usable_engines
from rig.wait import wait_until

ENDPOINT = "127.0.0.1:443"


def test_a_watch_and_discovered_backends_live_through_an_upgrade(cluster, start_apilb, own,
                                                                 tmp_path):
    installed = Installation(tmp_path, engine=usable_engines()[-1], workers=1, discover=True,
                             kubeconfig=str(cluster.kubeconfig()))
    apilb = start_apilb(installed.flag, backends=cluster.apiservers[:1], listen=ENDPOINT,
                        binary=installed.binary)
    for apiserver in cluster.apiservers:
        apilb.wait_backend(apiserver, health="ready", timeout=120)
    # With --raw it is one request, which kubectl does not renew if it is cut.
    watch = own(cluster.start_kubectl(
        "get", "--raw", "/api/v1/namespaces?watch=true&resourceVersion=0", via=ENDPOINT))
    wait_until(lambda: "kube-system" in watch.log, "the watch to begin")
    load = own(Load(ENDPOINT))

    version = installed.install_next_release()
    # Without the seed, only what carries over can lead to the cluster.
    apilb.ctl("remove", cluster.apiservers[0].address)
    installed.configure(engine=usable_engines()[0], workers=2)
    apilb.ctl("reload")
    assert apilb.status()["version"] == version
    for apiserver in cluster.apiservers[1:]:
        entry = apilb.backend(apiserver)
        assert (entry["source"], entry["health"]) == ("discovery", "ready")

    cluster.kubectl("create", "namespace", "after-the-upgrade", via=ENDPOINT)
    wait_until(lambda: "after-the-upgrade" in watch.log, "the event")
    load.close()
    assert watch.running and load.visits and load.failed() == []
