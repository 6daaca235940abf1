"""The API turns bad requests away quickly, with no effect on its state or on other callers."""

import socket

import pytest

from e2e.control import Conversations, members, unused_addresses
from rig.address import split
from rig.apilb import http_request
from rig.tcp import readable

MIB = 1 << 20
PUT = b"PUT /v1/backends?force=true HTTP/1.1\r\nHost: apilb\r\n"


@pytest.fixture
def apilb(start_apilb, tcp_backend, tmp_path, own):
    """After the test, it must be as it was and still serve."""
    started = start_apilb("--check=none", "--admin-listen=127.0.0.1:0", backends=[tcp_backend],
                          env={"STATE_DIRECTORY": str(tmp_path)})
    yield started
    (only,) = started.status()["backends"]
    assert [only[key] for key in ("address", "intent", "source", "weight")] == [
        tcp_backend.address, "active", "config", 1]
    assert not (tmp_path / "state.json").exists()
    assert own(Conversations(started.address, 1, tcp_backend)).working() == 1


def raw_client(apilb):
    client = socket.socket(socket.AF_UNIX)
    client.connect(str(apilb.control_socket))
    client.settimeout(30)
    return client


def status_for(apilb, request):
    """The HTTP status, or None for a close without one."""
    with raw_client(apilb) as client:
        try:
            client.sendall(request)
        except ConnectionError:
            pass
        try:
            line = client.makefile("rb").readline()
        except ConnectionError:
            return None
    return int(line.split()[1]) if line else None


def test_bad_bodies(apilb):
    with unused_addresses(257) as many:
        good = {"address": many[0]}
        for body in [
                None, b"{", b"null", b"[]", b"{}", b'{"backends": []} x', b"\xff\xfe{}",
                b'{"backends": [{"address": "\xff"}]}', b"[" * 500_000,
                b'{"backends":' * 50_000 + b"1" + b"}" * 50_000,
                b'{"backends": [' + b"0," * 400_000 + b"0]}",
                {"backends": None}, {"backends": many[0]}, {"backends": many[:1]},
                {"backend": []}, {"backends": [], "force": "yes"}, {"backends": [{"address": 1}]},
                {"backends": [good, {"address": "a b"}]}, {"backends": [{**good, "wieght": 2}]},
                {"backends": [{"address": many[0] + "\0"}]}, members(many[0], apilb.address),
                *({"backends": [{**good, "weight": weight}]}
                  for weight in (0, -1, 1001, 1.5, "2", True, None, 2**32 + 1, 2**64 + 1)),
                {"backends": [{**good, "priority": -1}]}, members(*many)]:
            reply = apilb.request("PUT", "/v1/backends", body)
            assert reply.status == 400, repr(body)[:200]
            assert 0 < len(reply.json()["error"]) < 400


def test_bad_paths_and_parameters(apilb, tcp_backend):
    backend = f"/v1/backends/{tcp_backend.address}"
    for method, path, status in [
            ("GET", "/v1", 404), ("GET", "/v2/status", 404), ("POST", f"{backend}/pause", 404),
            ("POST", "/v1/status", 405), ("PATCH", backend, 405), ("GET", "/v1/reset", 405),
            ("PUT", "/v1/backends/", 400), ("PUT", "/v1/backends/%00", 400),
            ("PUT", "/v1/backends/%zz", 400), ("PUT", "/v1/backends/..%2F..", 400),
            ("PUT", "/v1/backends/127.0.0.1:0", 400), ("PUT", "/v1/backends/" + "a" * 5000, 400),
            ("PUT", f"{backend}?weight=2&weight=3", 400), ("PUT", f"{backend}?weight=two", 400),
            ("DELETE", f"{backend}?force=maybe", 400), ("DELETE", f"{backend}?froce=true", 400),
            ("POST", f"{backend}/drain?force=true&deadline=30", 400),
            ("POST", f"{backend}/drain?force=true&deadline=-1s", 400),
            ("POST", "/v1/rebalance?over=inf", 400)]:
        reply = apilb.request(method, path)
        assert (reply.status, list(reply.json())) == (status, ["error"]), (method, path[:80])


def test_body_over_the_limit(apilb):
    assert status_for(apilb, PUT + b"Content-Length: %d\r\n\r\n" % (MIB + 1)) == 413
    body = b'{"backends": []}'.ljust(MIB + 1)
    chunked = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
    assert status_for(apilb, PUT + chunked) == 413
    assert apilb.request("POST", "/v1/reset", b"{}".ljust(MIB)).status == 200


def test_what_is_not_http(apilb):
    for request in [b"\x16\x03\x01" + bytes(range(256)) + b"\r\n\r\n",
                    PUT + b"Content-Length: -1\r\n\r\n", PUT + b"X: " + b"x" * MIB + b"\r\n\r\n",
                    b"GET /" + b"x" * MIB + b" HTTP/1.1\r\n\r\n"]:
        status = status_for(apilb, request)
        assert status is None or 400 <= status < 500


def test_the_257th_backend(start_apilb):
    with unused_addresses(257) as many:
        apilb = start_apilb("--check=none", backends=many[:256])
        reply = apilb.request("PUT", f"/v1/backends/{many[256]}")
        assert reply.status == 400 and "256" in reply.json()["error"]
        assert len(apilb.backends()) == 256


def test_clients_that_never_finish_delay_nobody_and_are_closed(apilb, own):
    admin = apilb.status()["admin_address"]
    stalled = [own(raw_client(apilb)) for _ in range(300)]
    stalled += [own(socket.create_connection(split(admin), 30)) for _ in range(300)]
    stalled[-1].sendall(b"GET /metrics HT")
    stalled[299].sendall(PUT + b'Content-Length: 17\r\n\r\n{"backends": []}')

    assert apilb.request("GET", "/livez").status == http_request(admin, "GET", "/livez").status
    assert len(readable(stalled, 0)) < len(stalled), "answered only once they had timed out"
    for client in stalled:
        try:
            assert client.recv(1) == b""
        except ConnectionResetError:
            pass
