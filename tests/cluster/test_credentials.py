"""Probes of a real apiserver that refuses anonymous requests."""

from rig import needs
from rig.certificates import Authority
from rig.client import get
from rig.cluster import TOKENS
from rig.process import run
from rig.wait import wait_until


def kubeadm_kubeconfig(cluster, folder):
    """Written by the real kubeadm, for a user without any rights."""
    (folder / "ca.crt").write_bytes(cluster.ca.cert.read_bytes())
    (folder / "ca.key").write_bytes(cluster.ca.key.read_bytes())
    (folder / "kubeadm.yaml").write_text(f"""
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {{advertiseAddress: {cluster.fourth.host}}}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.0
certificatesDir: {folder}
""")
    made = run("kubeadm", "kubeconfig", "user", "--client-name=probe", "--validity-period=1h",
               f"--config={folder}/kubeadm.yaml")
    (folder / "probe.conf").write_text(made.stdout)
    return folder / "probe.conf"


def test_each_kind_of_credential_opens_a_hardened_apiserver(cluster, start_apilb, tmp_path):
    needs.require("kubeadm")
    hardened = cluster.fourth
    hardened.start("--anonymous-auth=false")
    ca, (cert, key) = f"--check-ca={cluster.ca.cert}", cluster.ca.client("probe")
    token = tmp_path / "token"
    token.write_text("lapsed")
    hardened.wait_ready()

    anonymous = start_apilb(backends=[hardened])
    assert "--kubeconfig" in anonymous.wait_backend(hardened, health="unauthorized")["reason"]
    assert get(anonymous.address).status == 200

    for flags in ([ca, f"--check-cert={cert}", f"--check-key={key}"],
                  [f"--kubeconfig={kubeadm_kubeconfig(cluster, tmp_path)}"],
                  [f"--kubeconfig={cluster.kubeconfig(token=TOKENS['probe'])}"]):
        start_apilb(*flags, backends=[hardened]).wait_ready()

    usual = cluster.apiservers[0]
    rotating = start_apilb(ca, f"--check-token-file={token}", backends=[hardened, usual])
    rotating.wait_backend(hardened, health="unauthorized")
    rotating.wait_ready(usual)  # Anonymously.
    token.write_text(TOKENS["probe"] + "\n")
    rotating.wait_ready()


def test_a_certificate_that_the_cluster_does_not_know_falls_back_to_anonymous(cluster, start_apilb):
    cert, key = Authority("stranger").client("probe")
    apilb = start_apilb(f"--check-cert={cert}", f"--check-key={key}", backends=cluster.apiservers)
    apilb.wait_ready()
    wait_until(lambda: "anonymously" in apilb.log, "the warning")
