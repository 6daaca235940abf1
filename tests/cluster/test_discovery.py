"""--discover against real apiservers, with exactly the RBAC that the manual gives."""

import re
import signal

from rig.apilb import ROOT
from rig.client import get
from rig.wait import wait_until

# An apiserver's entry follows a lease of 15 s, which is looked at every 10 s.
LEASE_PATIENCE = 90


def grant_documented_rbac(cluster):
    manifest = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/health.md").read_text(), re.DOTALL)[1]
    cluster.kubectl("apply", "--validate=false", "-f", "-", input=manifest)


def discovering(cluster, user):
    return "--discover", f"--kubeconfig={cluster.kubeconfig(identity=cluster.ca.client(user))}"


def wait_discovered(apilb, *apiservers):
    for apiserver in apiservers:
        apilb.wait_backend(apiserver, LEASE_PATIENCE, health="ready", source="discovery")


def test_it_follows_the_cluster_even_after_a_restart_without_its_seed(cluster, start_apilb,
                                                                      tmp_path):
    grant_documented_rbac(cluster)
    seed, *others = cluster.apiservers
    flags = [*discovering(cluster, "apilb"), f"--state-file={tmp_path}/state.json"]
    steady = start_apilb(*discovering(cluster, "apilb"), backends=[seed])
    restarted = start_apilb(*flags, backends=[seed])
    wait_discovered(steady, *others)
    assert steady.backend(seed)["source"] == "config"

    joiner = cluster.fourth
    joiner.start()
    joiner.wait_ready()
    wait_discovered(steady, joiner)
    wait_discovered(restarted, *others, joiner)
    wait_until(lambda: joiner.address in (tmp_path / "state.json").read_text(), "the saved list")
    restarted.kill()

    cluster.namespace.drop(seed.address)
    joiner.process.signal(signal.SIGTERM)
    wait_until(lambda: not steady.backend(joiner), "the leaver to go", LEASE_PATIENCE)

    restarted = start_apilb(*flags, backends=[seed])
    wait_discovered(restarted, *others)
    # Only a list that was read from the cluster can drop the stale entry.
    wait_until(lambda: not restarted.backend(joiner), "the stale entry to go", LEASE_PATIENCE)
    assert get(restarted.address).server in [apiserver.name for apiserver in others]
    restarted.wait_backend(seed, health="unreachable", source="config")


def test_without_the_rbac_it_says_what_is_missing_and_serves(cluster, start_apilb):
    seed = cluster.apiservers[0]
    apilb = start_apilb(*discovering(cluster, "nobody"), backends=[seed])
    wait_until(lambda: "endpointslices.discovery.k8s.io" in apilb.log, "a warning about RBAC")
    assert list(apilb.backends()) == [seed.address]
    assert "WARNING discovery_failing" in apilb.ctl("status").stdout
    assert get(apilb.address).server == seed.name
