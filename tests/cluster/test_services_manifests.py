"""deploy/kubernetes/services on real apiservers, and apilb as its Deployment runs it."""

import json
import re
import signal

import pytest

from rig import manifests
from rig.apilb import APILB, http_request
from rig.certificates import authority
from rig.guides import blocks
from rig.load import Habits, Load
from rig.process import run
from rig.wait import wait_until

ENDPOINT = "127.0.0.1:8443"
TENANT, NAME, POD = "hosted", "api.hosted.example.com", "10.244.0.5"


def stored(cluster, kind):
    return json.loads(cluster.kubectl("get", kind, "apilb", "--namespace=apilb", "-ojson").stdout)


@pytest.fixture
def template(cluster):
    manifests.apply(cluster, "services")
    return stored(cluster, "deployment")["spec"]["template"]


@pytest.fixture
def start_replica(cluster, template, start_apilb, tmp_path):
    prefix = manifests.service_account(cluster, "apilb", template["spec"]["serviceAccountName"],
                                       tmp_path)
    flags = manifests.arguments(template["spec"]["containers"][0], tmp_path)
    return lambda: start_apilb(*flags, prefix=prefix)


@pytest.fixture
def expose(cluster, template, start_stand_in):
    """expose(service, name) makes a Service that claims that name, for one control plane."""
    cluster.kubectl("create", "namespace", TENANT, check=False)
    cluster.namespace.add_address(POD)
    start_stand_in("tenant", host=POD, port=6443,
                   identity=authority().server("tenant", [f"DNS:{NAME}"]))
    label = manifests.flag_value(template["spec"]["containers"][0], "--services")

    def create(service, name):
        cluster.kubectl("create", f"--namespace={TENANT}", "--filename=-", input=f"""
apiVersion: v1
kind: Service
metadata:
  name: {service}
  labels: {json.dumps(dict([label.split("=")]))}
  annotations: {{apilb/server-names: {name}}}
spec: {{clusterIP: None, ports: [{{port: 6443}}]}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {{name: {service}, labels: {{kubernetes.io/service-name: {service}}}}}
addressType: IPv4
endpoints: [{{addresses: [{POD}]}}]
ports: [{{port: 6443}}]
""")
    yield create
    cluster.restore()
    cluster.kubectl("delete", "services,endpointslices,events", "--all", f"--namespace={TENANT}")
    cluster.namespace.run("ip", "address", "delete", f"{POD}/32", "dev", "lo")


def who_answers(name):
    """The backend that one client with this name reaches, or None."""
    load = Load(ENDPOINT, habits=Habits(verify=name))
    wait_until(lambda: load.visits, "a client to end")
    load.close()
    return load.visits[0].server


def passes(apilb, template, kind):
    """Runs a probe's command, as the kubelet does."""
    program, *arguments = template["spec"]["containers"][0][kind]["exec"]["command"]
    assert program == "/usr/bin/apilbctl"
    return apilb.ctl(*arguments, check=False).returncode == 0


def test_its_pods_are_admitted_and_its_parts_refer_to_each_other(cluster, template):
    pod = {"apiVersion": "v1", "kind": "Pod", "spec": template["spec"],
           "metadata": {**template["metadata"], "name": "replica", "namespace": "apilb"}}

    def submit():
        return cluster.kubectl("create", "--dry-run=server", "--warnings-as-errors",
                               "--filename=-", input=json.dumps(pod), check=False)
    assert submit().stderr == ""
    container, = template["spec"]["containers"]
    container["securityContext"]["allowPrivilegeEscalation"] = True
    assert "PodSecurity" in submit().stderr

    labels, service = template["metadata"]["labels"], stored(cluster, "service")["spec"]
    assert stored(cluster, "poddisruptionbudget")["spec"]["selector"]["matchLabels"] == labels
    assert service["selector"] == labels
    ports = {each["name"]: f":{each['containerPort']}" for each in container["ports"]}
    assert ports[service["ports"][0]["targetPort"]] == manifests.flag_value(container, "--listen")
    assert template["spec"]["terminationGracePeriodSeconds"] > sum(
        int(manifests.flag_value(container, f"--shutdown-{step}").removesuffix("s"))
        for step in ("delay", "grace"))
    assert container["image"].rpartition(":")[2] in run(APILB, "--version").stdout.split()


def test_a_replica_serves_tells_owners_and_stops_gracefully(cluster, template, expose,
                                                            start_replica):
    apilb = start_replica()
    wait_until(lambda: passes(apilb, template, "readinessProbe"), lambda: apilb.log)
    expose("plane", NAME)
    wait_until(lambda: who_answers(NAME) == "tenant", lambda: apilb.log)
    assert who_answers("api.unknown.example.com") is None

    expose("greedy", "api.neighbour.example.com")
    wait_until(lambda: "api.neighbour.example.com" in cluster.kubectl(
        "describe", "service", "greedy", f"--namespace={TENANT}").stdout.partition("Events:")[2],
        lambda: f"an Event:\n{apilb.log}")

    apilb.signal(signal.SIGTERM)
    wait_until(lambda: not passes(apilb, template, "readinessProbe"), "/readyz to fail")
    assert passes(apilb, template, "livenessProbe")
    assert who_answers(NAME) == "tenant"
    assert apilb.wait(template["spec"]["terminationGracePeriodSeconds"]) == 0


def test_no_other_pod_reaches_the_admin_port(cluster, start_replica):
    apilb = start_replica()
    assert http_request("127.0.0.1:9643", "GET", "/metrics").status == 200
    # Every address of the test's namespace stands for the pod's own.
    with pytest.raises(ConnectionRefusedError):
        http_request(f"{cluster.fourth.host}:9643", "GET", "/metrics")
    apilb.kill()


def test_the_manuals_policy_for_scraping_fits_the_pods(cluster, template):
    policy = json.loads(cluster.kubectl("create", "--dry-run=server", "--filename=-", "-ojson",
                                        input=blocks("../monitoring.md", "yaml")[-1]).stdout)
    assert policy["spec"]["podSelector"]["matchLabels"] == template["metadata"]["labels"]
    assert [port["port"] for rule in policy["spec"]["ingress"] if "from" not in rule
            for port in rule["ports"]] == [
                port["containerPort"] for port in template["spec"]["containers"][0]["ports"]]


def test_every_manifest_keeps_the_admin_port_on_loopback():
    addresses = {address for path in manifests.MANIFESTS.rglob("*.yaml")
                 for address in re.findall(r"--admin-listen=(\S*)", path.read_text())}
    assert addresses == {"127.0.0.1:9643"}


def test_the_service_of_the_manual_gets_its_pool(cluster, start_replica):
    example, = blocks("../services.md", "yaml")
    cluster.kubectl("create", "namespace", "tenant-a", check=False)
    cluster.kubectl("create", "--filename=-", input=example)
    try:
        apilb = start_replica()
        wait_until(lambda: "tenant-a.kube-apiserver" in apilb.log, lambda: apilb.log)
        status = apilb.status()
        assert [(each["name"], each["server_names"]) for each in status["pools"]
                if each["source"] == "service"] == [
                    ("tenant-a.kube-apiserver", ["api.tenant-a.example.com"])]
        assert status["warnings"] == []
        apilb.kill()
    finally:
        cluster.kubectl("delete", "--filename=-", input=example)


def test_a_container_that_restarts_without_its_cluster_serves_on(cluster, template, expose,
                                                                 start_replica, tmp_path):
    expose("plane", NAME)
    apilb = start_replica()
    state = tmp_path / "var/lib/apilb/state.json"
    wait_until(lambda: state.exists() and POD in state.read_text(), "the pool to be saved")
    for apiserver in cluster.apiservers:
        cluster.namespace.drop(apiserver.address)
    apilb.kill()

    apilb = start_replica()
    wait_until(lambda: passes(apilb, template, "readinessProbe"), lambda: apilb.log)
    assert who_answers(NAME) == "tenant"
    apilb.kill()

    state.unlink()  # As in a new pod.
    apilb = start_replica()
    assert passes(apilb, template, "livenessProbe")
    assert not passes(apilb, template, "readinessProbe")
    apilb.kill()
