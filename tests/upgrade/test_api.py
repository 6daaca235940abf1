"""The same requests go to both builds, and today's replies hold all that the release's do."""

import json
import re
import signal

import pytest
import yaml

from e2e.control import Conversations, members, unused_addresses
from e2e.pooling import pool
from rig.apilb import http_request
from rig.certificates import authority
from rig.wait import wait_until
from upgrade.release import RELEASE, SOURCE, TODAY, assert_kept, scrape, shape

ONE, DRAIN = "/v1/backends/{address}", "/v1/backends/{address}/drain"
POOL = "/v1/pools/{name}"
# A good value for each parameter.
VALUES = {"weight": 2, "priority": 1, "max_connections": 5, "force": True, "close": True,
          "deadline": "1h", "over": "1s", "fail-back": True, "client": "127.0.0.0/8",
          "backend": "127.0.0.1", "frontend": "default", "pool": "default"}
# These replies are text for people, or are compared by another test.
FREE_TEXT = ("/", "/metrics")


def values_of(key, node):
    """Of that key, at any depth."""
    if isinstance(node, dict) and key in node:
        yield node[key]
    if isinstance(node, (dict, list)):
        for child in node.values() if isinstance(node, dict) else node:
            yield from values_of(key, child)


class Document:
    """The release's docs/openapi.yaml."""

    def __init__(self):
        self._root = yaml.safe_load((SOURCE / "docs/openapi.yaml").read_text())
        self.operations = {(method.upper(), path): operation
                           for path, item in self._root["paths"].items()
                           for method, operation in item.items() if method != "parameters"}
        self.words = {word for words in values_of("enum", self._root) for word in words}
        schemas = dict(self._root["components"]["schemas"])
        del schemas["PoolOrder"]  # It is only sent, and test_commands.py sends each of its keys.
        self.keys = {key for keys in values_of("properties", schemas) for key in keys}

    def parameters(self, operation):
        shared = self._root["components"]["parameters"]
        return [each.get("name") or shared[each["$ref"].rpartition("/")[2]]["name"]
                for each in operation.get("parameters", [])]


@pytest.fixture
def other():
    with unused_addresses(1) as (address,):
        yield address


@pytest.fixture
def start_with_everything(start_apilb, start_stand_in, tcp_backend, other, own, tmp_path_factory):
    """Starts a build with pools, an extra port and a fleet, whose replies have optional keys."""
    apiserver = start_stand_in()

    def start(build):
        folder = tmp_path_factory.mktemp("everything")
        (folder / "apilb.yaml").write_text(json.dumps({"pools": {
            "a": pool(tcp_backend, listen="127.0.0.2:0", extra_ports=[other.rpartition(":")[2]]),
            "empty": pool(server_names=["empty.test"])}}))
        (folder / "token").write_text("token")
        apilb = start_apilb(f"--config={folder}/apilb.yaml", "--fleet=a/b",
                            f"--check-ca={authority().cert}",
                            f"--check-token-file={folder}/token",
                            f"--state-file={folder}/state.json", backends=[apiserver],
                            binary=build / "apilb")
        own(Conversations(apilb.frontend("a"), 1, tcp_backend))
        # The fleet's stand-in stores no Lease, which gives a warning and a reason.
        wait_until(lambda: "why_not_reporting" in apilb.status()["fleet"])
        wait_until(lambda: "fleet_failing" in [each["kind"] for each in apilb.status()["warnings"]])
        apilb.wait_ready()
        apilb.api("POST", f"/v1/backends/{apiserver.address}/drain?force=true")
        return apilb
    return start


@pytest.fixture
def tour(start_apilb, start_with_everything, tcp_backend, other, own, tmp_path_factory):
    """tour(build) maps (method, path, case, part of the reply) to what that part was."""
    document, real = Document(), tcp_backend.address

    def take(build):
        config = tmp_path_factory.mktemp("tour") / "apilb.yaml"
        config.write_text("")
        apilb = start_apilb("--check=none", "--shutdown-delay=1h", "--admin-listen=127.0.0.1:0",
                            f"--config={config}", f"--state-file={config.parent}/state.json",
                            binary=build / "apilb")
        seen = {}

        def ask(case, method, path, query="", body=None, address=real, at=apilb.control_socket):
            filled = path.format(address=address, name="a", client="192.0.2.7")
            reply = http_request(at, method, filled + query, body)
            parts = {"status": reply.status, "type": reply.headers.get_content_type()}
            if parts["type"] == "application/json":
                parts |= shape(reply.json(), document.words)
            elif path not in FREE_TEXT:
                parts["body"] = reply.body
            seen.update({(method, path, case, part): value for part, value in parts.items()})

        ask("unknown path", "GET", "/v1/nonsense")
        for method, path in [("GET", "/readyz"), ("GET", ONE), ("POST", DRAIN), ("DELETE", DRAIN)]:
            ask("no backend", method, path)
        apilb.api("PUT", f"/v1/backends/{real}")
        own(Conversations(apilb.address, 1, tcp_backend))
        for method, path in [("DELETE", ONE), ("POST", DRAIN), ("POST", "/v1/reset")]:
            ask("last backend", method, path)
        ask("last backend", "PUT", "/v1/backends", body=members())

        both = {"backends": [{"address": real, "weight": 3, "priority": 0}, {"address": other}]}
        for (method, path), operation in document.operations.items():
            body = both if "requestBody" in operation else None
            given = {name: VALUES[name] for name in document.parameters(operation)}
            if path == POOL:
                given["pool"] = "a"
                body = body and body | {"check": "none", "server_names": ["a.test"]}
            query = "?" + "&".join(f"{name}={value}".lower() for name, value in given.items())
            cases = {"plain": ("", body), "unknown parameter": ("?nonsense=1", body)}
            cases |= {f"bad {name}": (f"?{name}=bad", body) for name in given}
            if given:
                cases["in the query"] = (query, body)
            if given and method != "GET":
                cases["in the body"] = ("", given | (body or {}))
            for case, request in cases.items():
                apilb.api("PUT", "/v1/backends?force=true", both)
                if path == POOL:
                    apilb.api("PUT", "/v1/pools/a", both | {"check": "none"})
                apilb.api("DELETE", f"/v1/backends/{other}/drain")
                apilb.api("POST", f"/v1/backends/{real}/drain?deadline=1h")
                ask(case, method, path, *request, address=real if method == "GET" else other)
            ask("wrong method", "PATCH", path)
            if "admin" in operation.get("tags", []):
                ask("admin port", method, path, at=apilb.status()["admin_address"])

        # A folder in its place keeps the state file from being written.
        (config.parent / "state.json").unlink()
        (config.parent / "state.json").mkdir()
        ask("not persisted", "PUT", ONE, "?weight=77")
        config.write_text("nonsense: 1")
        ask("bad config", "POST", "/v1/reload")
        apilb.signal(signal.SIGTERM)
        wait_until(lambda: apilb.status()["stopping"])
        ask("stopping", "POST", "/v1/reload")
        apilb.stop()

        apilb = start_with_everything(build)
        for path in ("/v1/status", "/v1/connections", "/v1/clients", "/v1/pools", POOL):
            ask("everything", "GET", path, at=apilb.control_socket)
        ask("everything", "GET", "/v1/backends", "?pool=a", at=apilb.control_socket)
        apilb.stop()
        return seen
    return take


def test_routes_statuses_and_json_keys_remain(tour):
    document, released = Document(), tour(RELEASE)
    succeeded = {key[:2] for key, value in released.items() if (key[3], value) == ("status", 200)}
    assert succeeded == document.operations.keys()
    # Only a backend that fails its clients has the key "suspect"; test_suspicion.py reads it.
    assert document.keys - {key[3].rpartition(".")[2] for key in released} == {"suspect"}
    assert_kept(released, tour(TODAY))


def test_metrics_remain_with_their_types_and_labels(start_with_everything, engine):
    def series(build):
        apilb = start_with_everything(build)
        found = dict.fromkeys(scrape(apilb), "there")
        apilb.stop()
        return found

    released = series(RELEASE)
    documented = re.findall(r"(?m)^\| `(apilb_\w+)` \|", (SOURCE / "docs/metrics.md").read_text())
    assert {each.family for each in released} == set(documented)
    assert_kept(released, series(TODAY))
