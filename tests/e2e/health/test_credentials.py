"""Probe credentials: verification, kubeconfigs, rotation, and where a token may go."""

import base64
import json
import os
import shutil
import time

import pytest
import yaml

from rig import needs
from rig.apilb import APILB, APILBCTL
from rig.certificates import Authority, authority
from rig.client import get
from rig.process import Process, run
from rig.wait import wait_until

QUICK = "--check-interval=50ms"
SERVICES = "--services=a=b", "--services-names=*.{namespace}.test", "--services-networks=10.0.0.0/8"


@pytest.fixture(scope="module")
def stranger():
    return Authority("stranger")


@pytest.fixture
def trusting():
    return f"--check-ca={authority().cert}"


def put(path, content):
    """Replaces the file in one step, as the kubelet does."""
    path.parent.mkdir(exist_ok=True)
    fresh = path.with_suffix(".new")
    fresh.write_bytes(content if isinstance(content, bytes) else content.encode())
    fresh.replace(path)
    return path


def kubeconfig(cluster, user):
    return yaml.safe_dump({
        "apiVersion": "v1", "kind": "Config", "current-context": "default",
        "clusters": [{"name": "default", "cluster": {"server": "https://127.0.0.1:1", **cluster}}],
        "users": [{"name": "default", "user": user}],
        "contexts": [{"name": "default", "context": {"cluster": "default", "user": "default"}}]})


def inline(path):
    return base64.b64encode(path.read_bytes()).decode()


def inline_kubeconfig(user):
    cert, key = authority().client(user)
    return kubeconfig({"certificate-authority-data": inline(authority().cert)},
                      {"client-certificate-data": inline(cert), "client-key-data": inline(key)})


def wait_probe(backend, **fields):
    """Until the latest request has these values."""
    def seen():
        requests = backend.record().requests
        return requests and fields.items() <= requests[-1].items()
    wait_until(seen, f"a probe with {fields}")


def test_a_token_reaches_only_a_verified_backend(start_apilb, start_stand_in, stranger, trusting,
                                                 tmp_path):
    good = start_stand_in(anonymous=False, tokens=["s3cret"])
    foreign = start_stand_in(ca=stranger)
    misnamed = start_stand_in(identity=authority().server("misnamed", ["DNS:elsewhere"]))
    roots = tmp_path / "roots"
    roots.mkdir()
    shutil.copy(stranger.cert, roots)
    run("openssl", "rehash", roots)
    apilb = start_apilb(
        QUICK, trusting, f"--check-token-file={put(tmp_path / 'token', 's3cret')}",
        backends=[good, foreign, misnamed],
        env={"SSL_CERT_FILE": str(stranger.cert), "SSL_CERT_DIR": str(roots)})
    apilb.wait_ready(good)
    assert "certificate" in apilb.wait_backend(foreign, health="untrusted")["reason"]
    assert "kubernetes" in apilb.wait_backend(misnamed, health="untrusted")["reason"]
    for request in foreign.record().requests + misnamed.record().requests:
        assert "s3cret" not in str(request) and not request["token"]
    assert "s3cret" not in apilb.log + str(apilb.status())


def test_the_server_name_can_be_chosen(start_apilb, start_stand_in, trusting):
    backend = start_stand_in(identity=authority().server("cp", ["DNS:cp.test", "IP:127.0.0.9"]))
    for name in ("cp.test", "127.0.0.9"):
        start_apilb(trusting, f"--check-server-name={name}", backends=[backend]).wait_ready()


def test_an_untrusted_backend_is_the_last_resort_and_a_new_ca_is_picked_up(
        start_apilb, start_stand_in, stranger, tmp_path):
    backend = start_stand_in()
    ca = put(tmp_path / "ca.crt", stranger.cert.read_bytes())
    apilb = start_apilb(QUICK, f"--check-ca={ca}", backends=[backend])
    apilb.wait_backend(backend, health="untrusted")
    assert get(apilb.address).status == 200
    put(ca, stranger.cert.read_bytes() + authority().cert.read_bytes())
    apilb.wait_ready()
    put(ca, stranger.cert.read_bytes())
    apilb.wait_backend(backend, health="untrusted")


def test_a_token_rotates(start_apilb, start_stand_in, trusting, tmp_path):
    backend = start_stand_in(anonymous=False, tokens=["one"])
    token = put(tmp_path / "token", "\ufeffone\r\n\r\n")
    apilb = start_apilb(QUICK, trusting, f"--check-token-file={token}", backends=[backend])
    apilb.wait_ready()
    backend.set(tokens=["two"])
    apilb.wait_backend(backend, health="unauthorized")
    put(token, "two\n")
    apilb.wait_ready()


def test_rejected_credentials_fall_back_to_anonymous_with_one_warning(
        start_apilb, start_stand_in, trusting, tmp_path):
    backend = start_stand_in()
    apilb = start_apilb(QUICK, trusting, f"--check-token-file={put(tmp_path / 'token', 'old')}",
                        backends=[backend])
    apilb.wait_ready()
    wait_until(lambda: backend.record().probes >= 10 and "anonymously" in apilb.log)
    assert apilb.log.count("anonymously") == 1
    assert {request["token"] for request in backend.record().requests} == {"old", None}
    backend.set(tokens=["old"])
    wait_until(lambda: all(each["token"] for each in backend.record().requests[-4:]))


def test_a_half_rotated_pair_leaves_the_old_one_in_force(start_apilb, start_stand_in, tmp_path):
    backend = start_stand_in(anonymous=False, keep_alive=False)
    old, new = authority().client("old"), authority().client("new")
    cert = put(tmp_path / "probe.crt", b"\xef\xbb\xbf" + old.cert.read_bytes())
    key = put(tmp_path / "probe.key", old.key.read_bytes().replace(b"\n", b"\r\n"))
    apilb = start_apilb(QUICK, f"--check-cert={cert}", f"--check-key={key}", backends=[backend])
    apilb.wait_ready()
    put(cert, new.cert.read_bytes())
    wait_until(lambda: str(key) in apilb.log, "a warning that names the key")
    probes = backend.record().probes
    wait_until(lambda: backend.record().probes > probes + 2)
    assert {request["user"] for request in backend.record().requests} == {"old"}
    put(key, new.key.read_bytes())
    wait_probe(backend, user="new")


def test_a_kubeconfig_with_inline_data_rotates(start_apilb, start_stand_in, stranger, tmp_path):
    backend, foreign = start_stand_in(anonymous=False), start_stand_in(ca=stranger)
    config = put(tmp_path / "admin.conf", inline_kubeconfig("old"))
    apilb = start_apilb(QUICK, f"--kubeconfig={config}", backends=[backend, foreign])
    apilb.wait_ready(backend)
    apilb.wait_backend(foreign, health="untrusted")
    config.unlink()
    wait_until(lambda: str(config) in apilb.log, "a warning that names the kubeconfig")
    put(config, inline_kubeconfig("new"))
    wait_probe(backend, user="new")


def test_a_merged_ca_is_in_force(start_apilb, start_stand_in, stranger, tmp_path):
    backend, foreign = start_stand_in(), start_stand_in(ca=stranger)
    config = put(tmp_path / "config", f"""
base: &base
  certificate-authority-data: {inline(authority().cert)}
current-context: default
contexts: [{{name: default, context: {{cluster: default}}}}]
clusters:
- name: default
  cluster:
    <<: *base
    server: https://127.0.0.1:1
""")
    apilb = start_apilb(QUICK, f"--kubeconfig={config}", backends=[backend, foreign])
    apilb.wait_ready(backend)
    apilb.wait_backend(foreign, health="untrusted")


def test_a_kubelets_kubeconfig_follows_its_link(start_apilb, start_stand_in, tmp_path):
    def issue(user):
        pem = put(tmp_path / f"pki/{user}.pem",
                  b"".join(path.read_bytes() for path in authority().client(user)))
        os.symlink(pem, tmp_path / "pki/link")
        (tmp_path / "pki/link").replace(tmp_path / "pki/current.pem")

    issue("old")
    put(tmp_path / "pki/ca.crt", authority().cert.read_bytes())
    config = put(tmp_path / "kubelet.conf", kubeconfig(
        {"certificate-authority": "pki/ca.crt"},
        {"client-certificate": "pki/current.pem", "client-key": "pki/current.pem"}))
    backend = start_stand_in(anonymous=False)
    start_apilb(QUICK, f"--kubeconfig={config}", backends=[backend]).wait_ready()
    issue("new")
    wait_probe(backend, user="new")


def test_flags_win_over_the_kubeconfig(start_apilb, start_stand_in, stranger, trusting, tmp_path):
    put(tmp_path / "token", "from-file")
    config = put(tmp_path / "config", kubeconfig(
        {"certificate-authority-data": inline(stranger.cert), "tls-server-name": "cp.test"},
        {"tokenFile": "token"}))
    backend = start_stand_in(identity=authority().server("cp", ["DNS:cp.test"]), anonymous=False,
                             tokens=["from-file"])
    start_apilb(trusting, f"--kubeconfig={config}", backends=[backend]).wait_ready()


def test_a_rotation_that_drops_the_ca_does_not_expose_the_token(
        start_apilb, start_stand_in, stranger, tmp_path):
    foreign = start_stand_in(ca=stranger)
    config = put(tmp_path / "config", kubeconfig(
        {"certificate-authority-data": inline(authority().cert)}, {"token": "s3cret"}))
    apilb = start_apilb(QUICK, f"--kubeconfig={config}", backends=[foreign])
    put(config, kubeconfig({"insecure-skip-tls-verify": True}, {"token": "s3cret"}))
    wait_until(lambda: "--check-ca or" in apilb.log, "a warning that asks for a CA")
    accepted = foreign.record().accepted
    wait_until(lambda: foreign.record().accepted > accepted + 2)
    assert {request["token"] for request in foreign.record().requests} == {None}


@pytest.mark.parametrize("flags, cause", [
    ("--check-token-file=token", "--check-token-file needs verified backends"),
    ("--check-token-file=token --check-ca=ca --check=http", "--check=https"),
    ("--discover", "--discover needs verified backends"),
    ("--kubeconfig=unverified", "the token of --kubeconfig needs verified backends"),
    ("--kubeconfig=plugin", "'exec'"),
    ("--kubeconfig=missing", "No such file"),
    ("--check-cert=cert", "--check-key"),
    ("--check-key=key", "--check-cert"),
    ("--check-cert=cert --check-key=other-key", "is not the key of the client certificate"),
    ("--check-cert=cert --check-key=locked-key", "passphrase"),
    ("--check-ca=token", "--check-ca (token) holds no certificate"),
    ("--check-ca=damaged", "damaged certificate"),
    ("--check-ca=.", "not a regular file"),
    ("--check-ca=pipe", "not a regular file"),
    ("--check-ca=huge", "1 MiB"),
    ("--check-ca=ca --check-token-file=empty", "is empty"),
    ("--check-ca=ca --check-token-file=two-lines", "one line"),
])
def test_check_config_names_what_is_wrong(tmp_path, flags, cause):
    ca, (cert, key) = authority().cert.read_text(), authority().client("old")
    files = {
        "ca": ca, "damaged": ca + ca[:200], "cert": cert.read_text(), "key": key.read_text(),
        "other-key": authority().key.read_text(), "huge": "#" * (1 << 20) + "\n" + ca,
        "locked-key": run("openssl", "pkey", "-in", key, "-aes128", "-passout", "pass:x").stdout,
        "token": "s3cret", "empty": "\n", "two-lines": "s3cret\r\nX-Injected: 1",
        "unverified": kubeconfig({"insecure-skip-tls-verify": True}, {"token": "s3cret"}),
        "plugin": kubeconfig({}, {"exec": {"command": "login"}})}
    for name, content in files.items():
        put(tmp_path / name, content)
    os.mkfifo(tmp_path / "pipe")
    result = run(APILB, "--check-config", *flags.split(), check=False, cwd=tmp_path)
    assert result.returncode == 2
    assert cause in result.stderr and result.stderr.count("\n") == 1
    assert "s3cret" not in result.stdout + result.stderr


@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["bare", "marked"])
@pytest.mark.parametrize("encoding", ["UTF-16LE", "UTF-16BE", "UTF-32LE", "UTF-32BE"])
def test_a_wide_encoding_is_refused(tmp_path, encoding, mark):
    cert, key = authority().client("old")
    files = {"--check-ca": authority().cert, "--check-cert": cert, "--check-key": key,
             "--check-token-file": put(tmp_path / "token", "\ns3cret\n")}

    def refusal(flags):
        result = run(APILB, "--check-config", *(f"{k}={v}" for k, v in flags.items()), check=False)
        assert result.returncode == 2
        return result.stderr

    def widened(path):
        return put(tmp_path / "wide", (mark + path.read_text()).encode(encoding))

    for flag, path in files.items():
        wide = widened(path)
        error = refusal({**files, flag: wide})
        assert f"{flag} ({wide}) " in error and "must be ASCII or UTF-8" in error
    config = kubeconfig({"certificate-authority-data": inline(widened(authority().cert))}, {})
    assert "must be ASCII or UTF-8" in refusal({"--kubeconfig": put(tmp_path / "config", config)})


def check_kubeconfig(path, text):
    """The exit status, the output and the peak resident bytes of --check-config."""
    # AddressSanitizer would count memory that has been freed.
    env = {"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0"}
    process = Process([APILB, "--check-config", f"--kubeconfig={put(path, text)}"], env)
    try:
        _, status, usage = wait_until(
            lambda: (ended := os.wait4(process.pid, os.WNOHANG))[0] and ended, "apilb to exit")
        return os.waitstatus_to_exitcode(status), process.log, usage.ru_maxrss * 1024
    finally:
        process.close()


# A cap on the address space would stop a sanitizer, so this compares with a small file instead.
@pytest.mark.parametrize("text, cause", [
    ("x: [" + "," * 1_000_000 + "]", "punctuation marks"),
    ("[" * 1_000_000, "punctuation marks"),
    ("[" * 131_000, "nests deeper"),
    ("x: [" + "a," * 131_000 + "]", "no current-context"),
    ("x: {" + "a," * 131_000 + "}", "already set"),
    ("s: &s " + "s" * 500_000 + "\nx: [" + "*s," * 60_000 + "]", "16 MiB"),
    ("%TAG ! " + "t" * 500_000 + "\n---\n[" + "!a b," * 60_000 + "]", "tag"),
], ids=["commas", "brackets", "most-brackets", "most-items", "most-keys", "aliases", "tags"])
def test_no_kubeconfig_comes_near_a_cap_of_256_mib(tmp_path, text, cause):
    _, _, usual = check_kubeconfig(tmp_path / "config", inline_kubeconfig("old"))
    status, output, peak = check_kubeconfig(tmp_path / "config", text)
    assert status == 2 and cause in output
    assert peak - usual < 128 << 20


@pytest.mark.parametrize("dump", [yaml.safe_dump, lambda config: json.dumps(config, indent=2)],
                         ids=["yaml", "json"])
def test_a_kubeconfig_of_hundreds_of_contexts_loads(tmp_path, dump):
    ca = inline(authority().cert)

    def with_contexts(count):
        names = [f"arn:aws:eks:eu-west-1:000000000000:cluster/c{i:04}" for i in range(count)]
        return dump({
            "current-context": names[-1],
            "clusters": [{"name": name, "cluster": {"server": "https://127.0.0.1:1",
                                                    "certificate-authority-data": ca}}
                         for name in names],
            "users": [{"name": name, "user": {"token": "t" * 200}} for name in names],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}
                         for name in names]})

    count = 100 * (1 << 20) // len(with_contexts(100))
    assert count > 300
    status, output, _ = check_kubeconfig(tmp_path / "config", with_contexts(count))
    assert status == 0, output


def test_late_credentials_warn_and_are_taken_up_piece_by_piece(start_apilb, start_stand_in,
                                                               tmp_path):
    def warning():
        return "".join(each["message"] for each in apilb.status()["warnings"]
                       if each["kind"] == "credentials_not_loaded")

    backend, path, pem = start_stand_in(), tmp_path / "kubelet.conf", tmp_path / "pki/client.pem"
    flags = f"--kubeconfig={path}", "--discover"
    assert run(APILB, "--check-config", *flags, check=False).returncode == 2
    apilb = start_apilb(*flags, "--late-credentials", backends=[backend])
    apilb.wait_ready(backend)
    assert get(apilb.address).server == backend.name
    assert str(path) in warning()

    put(path, kubeconfig({"certificate-authority-data": inline(authority().cert)},
                         {"client-certificate": str(pem), "client-key": str(pem)}))
    wait_until(lambda: str(pem) in warning(), warning)
    # With no CA, anybody's answer could name the apiservers.
    assert not [each for each in backend.record().requests if "endpointslices" in each["path"]]

    put(pem, b"".join(part.read_bytes() for part in authority().client("joiner")))
    wait_probe(backend, path="/readyz", user="joiner")
    wait_until(lambda: not warning(), warning)


def test_each_late_credential_loads_by_itself(start_apilb, start_stand_in, stranger, tmp_path):
    backend, ca, path = start_stand_in(), tmp_path / "ca.crt", tmp_path / "kubelet.conf"
    put(ca, stranger.cert.read_bytes())
    apilb = start_apilb(QUICK, f"--check-ca={ca}", f"--kubeconfig={path}", "--late-credentials",
                        "--discover", backends=[backend])
    apilb.wait_backend(backend, health="untrusted")
    put(ca, authority().cert.read_bytes())
    apilb.wait_ready(backend)
    assert not [each for each in backend.record().requests if "endpointslices" in each["path"]]
    put(path, inline_kubeconfig("joiner"))
    wait_probe(backend, path="/readyz", user="joiner")


def test_a_token_waits_for_its_late_ca(start_apilb, start_stand_in, tmp_path):
    backend, ca = start_stand_in(), tmp_path / "ca.crt"
    cert, key = authority().client("early")
    start_apilb(QUICK, f"--check-ca={ca}", f"--check-cert={cert}", f"--check-key={key}",
                f"--check-token-file={put(tmp_path / 'token', 'secret')}", "--late-credentials",
                backends=[backend])
    wait_probe(backend, user="early")
    assert "secret" not in str(backend.record().requests)
    put(ca, authority().cert.read_bytes())
    wait_until(lambda: "secret" in str(backend.record().requests))


@pytest.mark.parametrize("flags", [
    ["--kubeconfig={}"], ["--check-ca={}"], ["--kubeconfig={}.absent", "--check-ca={}"],
    [*SERVICES, "--services-kubeconfig={}"]])
def test_a_check_excuses_only_files_that_do_not_exist_yet(tmp_path, flags):
    path = tmp_path / "late"
    flags = [each.replace("{}", str(path)) for each in flags]
    command = APILB, "--check-config", "--late-credentials", *flags
    run(*command)
    put(path, "garbage")
    result = run(*command, check=False)
    assert result.returncode == 2 and str(path) in result.stderr and "absent" not in result.stderr


def test_a_half_written_late_kubeconfig_does_not_prevent_a_start(start_apilb, start_stand_in,
                                                                 tmp_path):
    backend = start_stand_in()
    apilb = start_apilb(f"--kubeconfig={put(tmp_path / 'config', '')}", "--late-credentials",
                        backends=[backend])
    assert get(apilb.address).server == backend.name
    assert "credentials_not_loaded" in [each["kind"] for each in apilb.status()["warnings"]]


def test_a_kubeconfig_needs_no_ca_unless_one_is_misplaced_or_needed(tmp_path):
    def check(config, *flags):
        path = put(tmp_path / "config", config)
        return run(APILB, "--check-config", f"--kubeconfig={path}", *flags, check=False)

    assert check(kubeconfig({}, {})).returncode == 0
    for result, cause in [
            (check(kubeconfig({}, {}) + "certificate-authority: ca.crt\n"), "has no effect here"),
            (check(kubeconfig({}, {"token": "s3cret"})), "needs verified backends"),
            (check(kubeconfig({}, {}), "--discover"), "needs verified backends"),
            (check(kubeconfig({}, {}), "--fleet=a/b"), "needs verified backends")]:
        assert result.returncode == 2 and cause in result.stderr


@pytest.mark.parametrize("cluster, user, cause", [
    ({}, {"as": "viewer"}, "does not support 'as'"),
    ({"proxy-url": "http://127.0.0.1:1"}, {}, "does not support 'proxy-url'"),
    ({"server": "https://127.0.0.1:1/clusters/a"}, {}, "must be https://HOST[:PORT]"),
    ({"server": "https://somebody@127.0.0.1:1"}, {}, "must be https://HOST[:PORT]")])
def test_nobody_acts_as_another_user_or_elsewhere_than_the_kubeconfig_says(tmp_path, cluster, user,
                                                                           cause):
    path = put(tmp_path / "config",
               kubeconfig({"certificate-authority": str(authority().cert), **cluster}, user))
    for command in [(APILBCTL, "--fleet=a/b", f"--kubeconfig={path}", "drain", "127.0.0.1"),
                    (APILB, "--check-config", *SERVICES, f"--services-kubeconfig={path}")]:
        result = run(*command, check=False)
        assert result.returncode != 0 and cause in result.stderr


def test_services_reads_the_pods_environment_in_secure_execution_mode():
    """File capabilities put a program in that mode, and so does an effective group that is not the
    real one. The port is invalid, so that apilb stops before it reads a service account."""
    needs.require_root()
    needs.require("setpriv")
    result = run("env", "KUBERNETES_SERVICE_HOST=127.0.0.1", "KUBERNETES_SERVICE_PORT=99999",
                 "setpriv", "--egid=65532", "--keep-groups", APILB, "--check-config",
                 *SERVICES, check=False)
    assert "KUBERNETES_SERVICE_HOST and _PORT: " in result.stderr


def dated_certificate(folder, days_old, days_left):
    """A self-signed certificate and its key in one text, and when it expires."""
    folder.mkdir()
    (folder / "index").touch()
    (folder / "ca.cnf").write_text(
        "[ca]\ndefault_ca = it\n[it]\ndatabase = index\nnew_certs_dir = .\nrand_serial = yes\n"
        "default_md = sha256\npolicy = any\n[any]\ncommonName = supplied\n")
    key = authority().key
    run("openssl", "req", "-new", "-key", key, "-subj", "/CN=dated", "-out", folder / "request")
    start, end = (int(time.time()) + days * 86400 for days in (-days_old, days_left))
    start_date, end_date = (time.strftime("%y%m%d%H%M%SZ", time.gmtime(at)) for at in (start, end))
    cert = run("openssl", "ca", "-batch", "-notext", "-selfsign", "-config", "ca.cnf", "-keyfile",
               key, "-in", "request", "-startdate", start_date, "-enddate", end_date, cwd=folder)
    return cert.stdout + key.read_text(), end


def test_apilbs_own_certificates_are_warned_of_before_they_expire(start_apilb, tmp_path):
    def warned():
        return sorted((each.get("pool") or "", each["message"].split(" at ")[0])
                      for each in apilb.status()["warnings"]
                      if each["kind"] == "credentials_expiring")

    old, old_end = dated_certificate(tmp_path / "old", days_old=355, days_left=10)
    lapsed, lapsed_end = dated_certificate(tmp_path / "lapsed", days_old=365, days_left=-1)
    short_lived, _ = dated_certificate(tmp_path / "short", days_old=1, days_left=1)
    ca, pem = put(tmp_path / "ca.crt", lapsed), put(tmp_path / "client.pem", old)
    path = put(tmp_path / "config", kubeconfig(
        {"certificate-authority": str(ca)},
        {"client-certificate": str(pem), "client-key": str(pem)}))
    apilb = start_apilb(f"--kubeconfig={path}", *SERVICES, f"--services-kubeconfig={path}")
    apilb.ctl("pool", "set", "a", f"--check-ca={ca}", "--server-names=a.test")
    wait_until(lambda: warned() == [
        ("", "apilb's client certificate for probes expires"),
        ("", "apilb's client certificate for services expires"),
        ("", "the CA for probes expired"), ("", "the CA for services expired"),
        ("a", "the CA for probes expired")], warned)
    metric = "apilb_credential_expiry_timestamp_seconds"
    assert apilb.metric(metric, use="services", credential="client_certificate") == old_end
    assert apilb.metric(metric, pool="a", credential="ca") == lapsed_end

    put(ca, lapsed + authority().cert.read_text())
    put(pem, short_lived)
    wait_until(lambda: not warned(), warned)
