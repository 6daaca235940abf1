"""etcd and real kube-apiservers in a network namespace of their own."""

import base64
import errno
import json
import shutil
import socket
import ssl
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Optional, Sequence

from rig.address import join, split
from rig.certificates import SERVER_NAMES, Authority, Identity, authority
from rig.client import get
from rig.namespace import Namespace
from rig.process import Argument, Process, run
from rig.stand_in_server import LOAD_TOKEN
from rig.wait import wait_until

TOOLS = ("etcd", "kube-apiserver", "kubectl", "ip", "nft", "openssl")
HOSTS = [f"10.0.0.{number}" for number in range(11, 15)]
NEIGHBOUR_HOSTS = ["10.0.1.11", "10.0.1.12"]
START_TIMEOUT = 240.0
# Every apiserver knows these bearer tokens. Only "admin" has rights beyond an ordinary user's.
TOKENS = {"admin": "token-of-admin", "probe": "token-of-probe", "other": "token-of-other"}


class Apiserver:
    """One control plane. `name` is what `rig.client` reports for its answers."""

    def __init__(self, cluster: "Cluster", name: str, host: str, flags: Sequence[str],
                 namespace: Optional[Namespace] = None) -> None:
        self.name, self.host, self.address = name, host, join(host, 6443)
        self.usual_flags = self.flags = tuple(flags)
        self.namespace = namespace or cluster.namespace
        self._cluster = cluster
        self._process: Optional[Process] = None
        self._identity = cluster.ca.server(name, [*SERVER_NAMES, f"IP:{host}"])
        self._presented = self._identity
        # One file has the certificate and its key, so that they change together.
        self._pem = cluster.directory / f"{name}.pem"

    @property
    def process(self) -> Process:
        assert self._process, f"{self.name} was never started"
        return self._process

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.running

    def start(self, *flags: str) -> None:
        """Starts it anew, with `flags` over the usual ones. It takes seconds to become ready."""
        self.kill()
        self.flags = self.usual_flags + flags
        files = self._cluster.directory
        self._install(self._identity)
        with self.namespace.entered():
            # GOGC trades memory for less garbage collection while it starts.
            self._process = Process(env={"GOGC": "400"}, argv=[
                "kube-apiserver", f"--bind-address={self.host}", f"--advertise-address={self.host}",
                f"--etcd-servers={self._cluster.etcd_url}",
                "--service-cluster-ip-range=10.96.0.0/24",
                f"--tls-cert-file={self._pem}", f"--tls-private-key-file={self._pem}",
                f"--client-ca-file={self._cluster.ca.cert}",
                f"--token-auth-file={files}/tokens.csv",
                "--authorization-mode=Node,RBAC", "--service-account-issuer=https://kubernetes",
                f"--service-account-key-file={files}/sa.key",
                f"--service-account-signing-key-file={files}/sa.key", *self.flags])

    def present(self, identity: Optional[Identity]) -> None:
        """Swaps its certificate's file, or with None puts its own back. In force on return."""
        identity = identity or self._identity
        if identity == self._presented:
            return
        self._install(identity)
        wanted = identity.cert.read_text()
        with self._cluster.namespace.entered():
            # It is told of the change at once. Failing that, it looks every minute.
            wait_until(lambda: ssl.get_server_certificate(split(self.address)) == wanted,
                       f"{self.name} to load its certificate", timeout=90)

    def ready(self) -> bool:
        try:
            with self._cluster.namespace.entered():
                return get(self.address, "/readyz", context=self._cluster.context).status == 200
        except OSError:
            return False

    def refuses(self) -> bool:
        with self._cluster.namespace.entered(), socket.socket() as peer:
            return peer.connect_ex(split(self.address)) == errno.ECONNREFUSED

    def wait_ready(self) -> None:
        def ready() -> bool:
            self.process.assert_running()
            return self.ready()
        wait_until(ready, lambda: f"{self.name}:\n{self.process.log[-4000:]}", START_TIMEOUT)

    def freeze(self) -> None:
        self.process.freeze()

    def thaw(self) -> None:
        self.process.thaw()

    def kill(self) -> None:
        if self._process:
            self._process.close()

    def _install(self, identity: Identity) -> None:
        draft = self._pem.with_suffix(".new")
        draft.write_text(identity.cert.read_text() + identity.key.read_text())
        draft.replace(self._pem)
        self._presented = identity


class Cluster:
    """`apiservers` are cp-1 to cp-3, which `restore` starts, and `fourth` is a spare.

    cp-2 has --shutdown-delay-duration and the others do not. Reach them from inside
    `namespace.entered()`. All have `flags`.

    One made `beside` another shares that one's namespace, and has its own CA and etcd, a single
    apiserver and a spare.
    """

    def __init__(self, beside: Optional["Cluster"] = None, flags: Sequence[str] = ()) -> None:
        self._is_guest = beside is not None
        self._hosts = NEIGHBOUR_HOSTS if beside else HOSTS
        self.namespace: Namespace = beside.namespace if beside else Namespace()
        self.directory = Path(tempfile.mkdtemp(prefix="apilb-cluster-"))
        self.ca = Authority("neighbour-ca") if beside else authority()
        self.admin = self.ca.client("admin", "system:masters")
        self.context = self.ca.context(self.admin)
        etcd_host = "127.0.0.2" if beside else "127.0.0.1"
        self.etcd_url = f"http://{etcd_host}:2379"
        for host in self._hosts:
            self.namespace.add_address(host)
        run("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout",
            "-out", self.directory / "sa.key")
        (self.directory / "tokens.csv").write_text("".join(
            f"{token},{user},{user},{'system:masters' if user == 'admin' else 'rig'}\n"
            for user, token in [*TOKENS.items(), ("admin", LOAD_TOKEN)]))
        *self.apiservers, self.fourth = (
            Apiserver(self, f"cp-{number}", host,
                      [*flags, "--shutdown-delay-duration=5s"] if number == 2 else flags)
            for number, host in enumerate(self._hosts, 1))
        self.etcd_command = ["etcd", f"--data-dir={self.directory}/etcd",
                             f"--listen-peer-urls=http://{etcd_host}:2380",
                             f"--listen-client-urls={self.etcd_url}",
                             f"--advertise-client-urls={self.etcd_url}"]
        with self.namespace.entered():
            self.etcd = Process(self.etcd_command)

    def restore(self) -> None:
        """Undoes every fault, and waits until `apiservers` are ready. Stored objects stay."""
        self.namespace.stop_dropping()
        self.etcd.thaw()
        self.fourth.kill()
        for apiserver in self.apiservers:
            if apiserver.running:
                apiserver.thaw()
                apiserver.present(None)
        for apiserver in self.apiservers:
            if not (apiserver.running and apiserver.flags == apiserver.usual_flags
                    and not self._is_stopping(apiserver)):
                apiserver.start()
        for apiserver in self.apiservers:
            apiserver.wait_ready()

    def kubeconfig(self, address: Optional[str] = None, identity: Optional[Identity] = None,
                   token: Optional[str] = None) -> Path:
        """With inline data, for `address` or cp-1. The user is the admin unless one is given."""
        def data(path: Path) -> str:
            return base64.b64encode(path.read_bytes()).decode()
        cert, key = identity or self.admin
        user = ({"token": token} if token else
                {"client-certificate-data": data(cert), "client-key-data": data(key)})
        server = {"server": f"https://{address or self.apiservers[0].address}",
                  "tls-server-name": "kubernetes", "certificate-authority-data": data(self.ca.cert)}
        with tempfile.NamedTemporaryFile("w", dir=self.directory, delete=False) as file:
            json.dump({"apiVersion": "v1", "kind": "Config", "current-context": "rig",
                       "clusters": [{"name": "rig", "cluster": server}],
                       "users": [{"name": "rig", "user": user}],
                       "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": "rig"}}]},
                      file)
        return Path(file.name)

    def kubectl(self, *arguments: Argument, via: Optional[str] = None,
                **options: Any) -> "subprocess.CompletedProcess[str]":
        """As the admin, to the address `via` or to cp-1. `options` are `rig.process.run`'s."""
        with self.namespace.entered():
            return run(*self._kubectl(via), *arguments, **options)

    def start_kubectl(self, *arguments: Argument, via: Optional[str] = None) -> Process:
        """For a watch: its output gathers in `log`."""
        with self.namespace.entered():
            return Process([*self._kubectl(via), *arguments])

    def close(self) -> None:
        for apiserver in [*self.apiservers, self.fourth]:
            apiserver.kill()
        self.etcd.close()
        if self._is_guest:
            for host in self._hosts:
                self.namespace.run("ip", "address", "delete", f"{host}/32", "dev", "lo")
        else:
            self.namespace.close()
        shutil.rmtree(self.directory)

    def _kubectl(self, via: Optional[str]) -> list[str]:
        # A proxy from the environment cannot be reached from the namespace.
        return ["env", "NO_PROXY=*", "kubectl", f"--kubeconfig={self.kubeconfig(via)}",
                f"--cache-dir={self.directory}/cache"]

    def _is_stopping(self, apiserver: Apiserver) -> bool:
        try:
            with self.namespace.entered():
                reply = get(apiserver.address, "/readyz/shutdown", context=self.context)
                return reply.status == 500
        except OSError:
            return True
