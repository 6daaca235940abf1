"""A throwaway certificate authority, through the openssl command."""

import atexit
import functools
import secrets
import shutil
import ssl
import tempfile
import time
from pathlib import Path
from typing import NamedTuple, Optional, Sequence

from rig.process import run

# The rig's clients ask for LABEL.endpoint.test, which tells them from probes and from each other.
CLIENT_DOMAIN = "endpoint.test"
SERVER_NAMES = ("DNS:kubernetes", f"DNS:*.{CLIENT_DOMAIN}", "IP:127.0.0.1", "IP:::1")


class Identity(NamedTuple):
    cert: Path
    key: Path


class Authority:
    """Issues each distinct certificate once. Its own is `cert`."""

    def __init__(self, name: str = "rig-ca") -> None:
        self._directory = Path(tempfile.mkdtemp(prefix="apilb-pki-"))
        atexit.register(shutil.rmtree, self._directory, ignore_errors=True)
        self._issued: dict[tuple[str, ...], Identity] = {}
        self.cert, self.key = self._request(f"/CN={name}")

    def server(self, name: str, names: Sequence[str] = SERVER_NAMES) -> Identity:
        """`name` is the common name, by which clients tell which server answered."""
        return self._issue(f"/CN={name}", "subjectAltName=" + ",".join(names))

    def expired(self, name: str) -> Identity:
        """Like `server`, but its last second has passed."""
        valid = self.server(name)
        cert = valid.cert.with_suffix(".expired.crt")
        if not cert.exists():
            request = run("openssl", "req", "-new", "-key", valid.key, "-subj", f"/CN={name}",
                          "-addext", "subjectAltName=" + ",".join(SERVER_NAMES)).stdout
            run("openssl", "x509", "-req", "-CA", self.cert, "-CAkey", self.key, "-days", "0",
                "-copy_extensions", "copy", "-out", cert, input=request)
            time.sleep(1)  # Only OpenSSL 3.4 and later can be told a date.
        return Identity(cert, valid.key)

    def not_yet_valid(self, name: str) -> Identity:
        """Like `server`, but valid only from the year 2090."""
        valid = self.server(name)
        return Identity(self._redate(valid, 2090), valid.key)

    def expired_copy(self) -> Path:
        """This authority's own certificate as it was before a renewal that kept its key."""
        return self._redate(Identity(self.cert, self.key), 2001, "-selfsign")

    def misnamed(self, name: str) -> Identity:
        """Like `server`, but without any name that clients verify."""
        return self.server(name, ["DNS:elsewhere.test"])

    def client(self, user: str, group: str = "rig") -> Identity:
        return self._issue(f"/O={group}/CN={user}", "extendedKeyUsage=clientAuth")

    def context(self, identity: Optional[Identity] = None) -> ssl.SSLContext:
        """For a client that trusts this authority alone."""
        context = ssl.create_default_context(cafile=self.cert)
        # Some systems prefer P-384, which makes a handshake several times as dear.
        context.set_ecdh_curve("prime256v1")
        if identity:
            context.load_cert_chain(*identity)
        return context

    def _redate(self, identity: Identity, year: int, *options: str) -> Path:
        """Signs a certificate again, so that it is valid only in `year`."""
        work = Path(tempfile.mkdtemp(dir=self._directory))
        (work / "index").touch()
        (work / "config").write_text(
            f"[ca]\ndefault_ca=own\n[own]\ndatabase={work}/index\nserial={work}/serial\n"
            "copy_extensions=copy\npolicy=policy\n[policy]\ncommonName=supplied\n")
        run("openssl", "x509", "-x509toreq", "-in", identity.cert, "-key", identity.key,
            "-copy_extensions", "copy", "-out", work / "request")
        run("openssl", "ca", "-batch", "-notext", "-rand_serial", "-config", work / "config",
            "-md", "sha256", "-cert", self.cert, "-keyfile", self.key, "-outdir", work,
            "-startdate", f"{year}0101000000Z", "-enddate", f"{year}1231000000Z",
            "-in", work / "request", "-out", work / "cert", *options)
        return work / "cert"

    def _issue(self, subject: str, extension: str) -> Identity:
        return self._request(subject, "-CA", str(self.cert), "-CAkey", str(self.key),
                             "-addext", "basicConstraints=CA:FALSE", "-addext", extension)

    def _request(self, subject: str, *options: str) -> Identity:
        request = ("-subj", subject, *options)
        if request not in self._issued:
            stem = self._directory / secrets.token_hex(6)
            identity = Identity(stem.with_suffix(".crt"), stem.with_suffix(".key"))
            run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                "-nodes", "-days", "30", "-keyout", identity.key, "-out", identity.cert, *request)
            self._issued[request] = identity
        return self._issued[request]


@functools.cache
def authority() -> Authority:
    """The one that stand-ins, the cluster and clients use unless they are given another."""
    return Authority()
