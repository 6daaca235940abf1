"""kubectl through apilb on port 443 to real kube-apiservers."""

import json
import random
import signal

import pytest

from rig.client import answers
from rig.load import Load
from rig.needs import require_io_uring
from rig.wait import wait_until

ENDPOINT = "127.0.0.1:443"


@pytest.fixture
def balance(cluster, start_apilb):
    def start(**options):
        apilb = start_apilb("--listen=:443", backends=[each.host for each in cluster.apiservers],
                            **options)
        apilb.wait_ready()
        return apilb
    return start


def test_get_reaches_all_three(cluster, balance, engine):
    apilb = balance()
    assert apilb.status()["engine"] == engine
    assert "namespace/kube-system" in cluster.kubectl("get", "ns", "-o=name", via=ENDPOINT).stdout
    assert set(answers(ENDPOINT, 60)) == {"cp-1", "cp-2", "cp-3"}


def test_a_list_of_megabytes_arrives_whole(cluster, balance, engine):
    balance()
    space = "large-" + engine.replace("_", "-")
    blobs = {f"blob-{number}": random.Random(number).randbytes(400_000).hex()
             for number in range(8)}
    items = [{"apiVersion": "v1", "kind": "ConfigMap", "data": {"blob": blob},
              "metadata": {"name": name, "namespace": space}} for name, blob in blobs.items()]
    cluster.kubectl("create", "namespace", space, via=ENDPOINT)
    cluster.kubectl("create", "--validate=false", "--filename=-", via=ENDPOINT,
                    input=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))

    listed = cluster.kubectl("get", "configmaps", f"--namespace={space}", "-o=json", via=ENDPOINT)
    assert {item["metadata"]["name"]: item["data"]["blob"]
            for item in json.loads(listed.stdout)["items"]} == blobs
    cluster.kubectl("delete", "--raw", f"/api/v1/namespaces/{space}/configmaps")


def test_a_fourth_joins_and_others_leave_while_traffic_flows(cluster, balance, own):
    require_io_uring()
    cluster.fourth.start()
    apilb = balance()
    assert apilb.status()["engine"] == "io_uring"
    # With --raw it is one request, which kubectl does not renew if it is cut.
    watch = own(cluster.start_kubectl(
        "get", "--raw", "/api/v1/namespaces?watch=true&resourceVersion=0", via=ENDPOINT))
    wait_until(lambda: "kube-system" in watch.log, "the watch to begin")
    [watched] = {each["backend"] for each in apilb.api("GET", "/v1/connections")["connections"]}
    load = own(Load(ENDPOINT))

    apilb.ctl("add", cluster.fourth.host)
    apilb.ctl("wait", cluster.fourth.host, "--timeout=50s")
    wait_until(lambda: any(visit.server == "cp-4" for visit in load.visits), "cp-4 to be used")

    apilb.ctl("remove", watched)
    picks = apilb.backend(watched)["connections_total"]
    cluster.kubectl("create", "namespace", "after-the-change", via=ENDPOINT)
    wait_until(lambda: "after-the-change" in watch.log, "the event")
    assert len(answers(ENDPOINT, 60)) == 3
    load.close()
    assert load.failed() == []
    assert watch.running
    # One of the load's connections may have been under way at the removal.
    assert apilb.backend(watched)["connections_total"] <= picks + 1

    watch.kill()
    apilb.wait_backend(watched, intent="removed", connections=0)


def test_one_that_is_not_ready_is_routed_around(cluster, balance):
    # It keeps serving for the whole delay, so only /readyz can give it away.
    cluster.fourth.start("--shutdown-delay-duration=5m")
    apilb = balance()
    apilb.ctl("add", cluster.fourth.host)
    apilb.wait_backend(cluster.fourth, health="ready", timeout=240)
    cluster.fourth.process.signal(signal.SIGTERM)
    apilb.wait_backend(cluster.fourth, health="stopping")

    assert set(answers(ENDPOINT, 60)) == {"cp-1", "cp-2", "cp-3"}
    assert answers(cluster.fourth.address, 1) == {"cp-4": 1}
    cluster.kubectl("get", "namespaces", via=ENDPOINT)
