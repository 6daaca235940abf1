"""Routing by server name, and the usual promises within each pool."""

import struct
import time

import pytest

from e2e.pooling import (QUICK, RESET, Call, Greeter, backends_in, greeting, order, pool, pools,
                         reached, spread, wait_closes, wait_in)
from rig.address import another_client
from rig.certificates import CLIENT_DOMAIN, Authority, authority
from rig.client import Client, get
from rig.installation import Installation
from rig.load import Habits, Load
from rig.stand_in import NO_ETCD
from rig.tcp import TcpBackend, client_hello, connect
from rig.wait import holds_for, wait_until
from rig.watch import Watch

HELLO = client_hello("a.test")
NAMELESS = client_hello(None)
EVERY_CLIENT = [f"*.{CLIENT_DOMAIN}"]
PROBED = {"check": "https", **QUICK}


@pytest.fixture
def installed(tmp_path):
    return Installation(tmp_path, check="none")


@pytest.fixture
def default(own):
    return own(Greeter("default"))


@pytest.fixture
def named(own):
    """named("a", "a.test") is a pool with these server names and a Greeter called a."""
    return lambda name, *names, **settings: pool(own(Greeter(name)), server_names=names, **settings)


@pytest.fixture
def start(start_apilb, installed, default):
    """start(*flags, NAME=POOL...) gives an apilb with these pools beside the default one."""
    def start(*flags, **described):
        installed.configure(pools=described)
        return start_apilb(installed.flag, *flags, backends=[default], binary=installed.binary)
    return start


def in_records(hello, size):
    """The same ClientHello, in records of that many bytes."""
    parts = [hello[start:start + size] for start in range(5, len(hello), size)]
    return b"".join(hello[:3] + struct.pack("!H", len(part)) + part for part in parts)


def built_hello(name, padding=0):
    """With the name exactly as given, after that many bytes of another extension."""
    def vector(data):
        return struct.pack("!H", len(data)) + data
    extensions = b"\x00\x15" + vector(bytes(padding)) + b"\0\0" + vector(
        vector(b"\0" + vector(name.encode())))
    body = b"\x03\x03" + bytes(33) + vector(b"\x13\x01") + b"\x01\x00" + vector(extensions)
    return in_records(b"\x16\x03\x01\0\0\x01\0" + vector(body), 16384)


def begin_hello(apilb, own, first=HELLO[:20]):
    """A client that apilb has accepted, and that has sent only that."""
    before = apilb.metric("apilb_frontend_connections_total")
    client = own(connect(apilb.address))
    client.send(first)
    wait_until(lambda: apilb.metric("apilb_frontend_connections_total") > before)
    return client


def test_the_most_exact_name_wins(start, named):
    address = start(exact=named("exact", "api.a.test", "Other.Test."),
                    deep=named("deep", "*.a.test"), wide=named("wide", "*.test")).address
    expected = {"api.a.test": "exact", "API.A.Test": "exact", "api.a.test.": "exact",
                "other.test": "exact", "x.a.test": "deep", "x.api.a.test": "deep",
                "x.y.z.A.test": "deep", "a.test": "wide", "xa.test": "wide", "test": "default",
                "api.a.test.example": "default", "kubernetes": "default"}
    assert {name: reached(address, first=built_hello(name)) for name in expected} == expected


@pytest.mark.parametrize("flags, outcome", [((), "default"), (["--unmatched=refuse"], RESET)],
                         ids=["default", "refuse"])
def test_clients_that_no_pool_claims(start, engine, named, flags, outcome):
    apilb = start(*flags, "--server-names=own.test", a=named("a", "a.test"))
    for first in (client_hello("b.test"), NAMELESS, b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n"):
        assert reached(apilb.address, first=first) == outcome
    assert reached(apilb.address, "a.test") == "a"
    assert reached(apilb.address, "own.test") == "default"
    wait_closes(apilb, "unmatched", 3 if outcome == RESET else 0)


def test_refusal_holds_when_the_last_name_is_gone(start, default, own):
    apilb = start("--unmatched=refuse")
    assert reached(apilb.address, "a.test") == RESET
    apilb.api("PUT", "/v1/pools/a", order(own(Greeter("a")), server_names=["a.test"]))
    assert reached(apilb.address, "a.test") == "a"
    apilb.ctl("pool", "remove", "a")
    assert reached(apilb.address, "a.test") == RESET
    assert default.accepted == 0


def test_a_hello_may_come_in_any_pieces(start, engine, named):
    address = start(a=named("a", "a.test")).address
    short, large = built_hello("a.test"), built_hello("a.test", padding=15000)
    cases = [[short[:cut], short[cut:]] for cut in range(1, len(short))]
    cases += [[bytes([byte]) for byte in short], [in_records(HELLO, 1)], [HELLO + b"and more"],
              [large[at:at + 1400] for at in range(0, len(large), 1400)]]
    split = in_records(HELLO, 100)
    cases += [[split[at:at + 70] for at in range(0, len(split), 70)]]
    for pieces in cases:
        with connect(address) as client:
            for piece in pieces:
                client.send(piece)
                time.sleep(0.001)  # So that apilb mostly reads them apart.
            assert greeting(client, b"".join(pieces)) == "a", pieces


def test_a_hello_that_is_never_whole_reaches_no_backend(start, engine, default, tcp_backend, own):
    apilb = start("--hello-timeout=500ms", a=pool(tcp_backend, server_names=["a.test"]))
    began = time.monotonic()
    silent, stalled, cut_short = (own(connect(apilb.address)) for _ in range(3))
    stalled.send(HELLO[:-1])
    cut_short.send(HELLO[:-1])
    cut_short.send_fin()
    assert reached(apilb.address, first=built_hello("a.test", padding=17000)) == RESET
    for client in (cut_short, stalled, silent):
        assert client.read_to_end() == (b"", "reset")
    assert time.monotonic() - began >= 0.45
    wait_closes(apilb, "hello_timeout", 2)
    assert default.accepted == 0 and tcp_backend.silent_for(0)


def test_the_connect_timeout_begins_after_the_hello(start, named, own):
    closed = own(Greeter("closed"))
    closed.close()
    a = named("a", "a.test")
    a["backends"] = [closed.address, a["backends"][0] + "+priority=1"]
    client = begin_hello(start("--connect-timeout=1s", a=a), own)
    assert client.silent_for(1.2)
    client.send(HELLO[20:])
    assert greeting(client, HELLO) == "a"


def test_only_a_frontend_with_routes_waits_and_routes(start, named, default, tcp_backend, own):
    apilb = start("--listen=public=127.0.0.1:0,inner=127.0.0.2:0,bare=127.0.0.3:0",
                  "--hello-timeout=1h",
                  a=named("a", "a.test", frontends=["public"]),
                  b=named("b", "b.test", frontends=["public", "inner"]),
                  ingress=pool(tcp_backend, listen="127.0.0.4:0"))
    # A server that speaks first.
    client = own(connect(apilb.frontend("ingress")))
    own(tcp_backend.accept()).send(b"banner")
    assert client.read(6) == b"banner"
    own(connect(apilb.frontend("bare")))
    wait_until(lambda: default.accepted == 1, "a connection for a silent client")

    expected = {"public": ["a", "b"], "inner": ["default", "b"], "bare": ["default", "default"]}
    assert {name: [reached(apilb.frontend(name), each) for each in ("a.test", "b.test")]
            for name in expected} == expected


def test_two_clusters_keep_their_own_tls_and_credentials(start_apilb, installed, start_stand_in,
                                                         tmp_path):
    ours, theirs = authority(), Authority("theirs")
    top = start_stand_in("top", anonymous=False, tokens=["of-top"])
    a = start_stand_in("a", ca=theirs, anonymous=False, tokens=["of-a"])
    # It would pass the check of the top level, so only separation keeps that token from it.
    bare = start_stand_in("bare")

    def credentials(ca, name):
        identity = ca.client(name)
        (tmp_path / name).write_text(f"of-{name}")
        return {"check_ca": str(ca.cert), "check_token_file": str(tmp_path / name),
                "check_cert": str(identity.cert), "check_key": str(identity.key), **PROBED}

    installed.configure(**credentials(ours, "top"), pools={
        "a": pool(a, server_names=[f"a.{CLIENT_DOMAIN}"], **credentials(theirs, "a")),
        "bare": pool(bare, **PROBED),
        # These share the address of another pool's backend, but none of its connections.
        "nosy": pool(top, a, check_path="/healthz", **PROBED),
        "mistaken": pool(top, **credentials(theirs, "a"))})
    apilb = start_apilb(installed.flag, backends=[top])
    apilb.api("PUT", "/v1/pools/ordered", order(bare, **PROBED))
    for name, backend, health in [("default", top, "ready"), ("a", a, "ready"),
                                  ("bare", bare, "ready"), ("ordered", bare, "ready"),
                                  ("nosy", top, "unauthorized"), ("nosy", a, "unauthorized"),
                                  ("mistaken", top, "untrusted")]:
        wait_in(apilb, name, backend, health=health)
    wait_until(lambda: all(each.record().probes >= 12 for each in (top, a, bare)))

    def seen(backend):
        return {(each["path"], each["user"], each["token"]) for each in backend.record().requests
                if each["path"] != "*"}
    anonymous = ("/healthz", None, None)
    # The pool that does not trust it asks too, without credentials.
    assert seen(top) == {("/readyz", "top", "of-top"), ("/readyz", None, None), anonymous}
    assert seen(a) == {("/readyz", "a", "of-a"), anonymous}
    assert seen(bare) == {("/readyz", None, None)}

    tenant = theirs.context(theirs.client("tenant"))
    assert get(apilb.address, label="a", context=tenant)[:2] == ("a", 200)
    assert get(apilb.address, label="other")[:2] == ("top", 200)


@pytest.mark.parametrize("trouble", ["refusing", "empty", "drained"])
def test_a_pool_that_cannot_serve_passes_its_clients_to_no_other(start, default, own, trouble):
    backend, other = own(Greeter("a")), own(Greeter("wide"))
    apilb = start(a=pool(backend, server_names=["a.test"]),
                  wide=pool(other, server_names=["*.test"]))
    if trouble == "refusing":
        backend.close()
    else:
        apilb.ctl("--pool=a", "remove" if trouble == "empty" else "drain", backend.address,
                  "--force")
    assert reached(apilb.address, "a.test") == RESET
    assert default.accepted == other.accepted == 0


@pytest.mark.parametrize("reloads", [False, True], ids=["steady", "reloaded"])
def test_a_hello_is_hedged_and_replayed_within_its_pool(start, engine, default, own, reloads):
    closing, silent, last = backends = [own(TcpBackend()) for _ in range(3)]
    apilb = start("--connect-timeout=1m", a=pool(
        *(f"{each.address}+priority={n}" for n, each in enumerate(backends)),
        server_names=["a.test"]))
    client = own(connect(apilb.address))
    client.send(HELLO)
    with closing.accept() as first:
        assert first.read(len(HELLO)) == HELLO
    loser = own(silent.accept())
    assert loser.read(len(HELLO)) == HELLO
    if reloads:
        apilb.ctl("reload")
    winner = own(last.accept())
    assert winner.read(len(HELLO)) == HELLO
    winner.send(b"mine")
    assert client.read(4) == b"mine"
    assert loser.read_to_end()[0] == b""
    assert default.accepted == 0


def test_a_frozen_backend_is_evicted_only_where_its_pool_has_another(start, start_stand_in, own):
    frozen, spare = start_stand_in(), start_stand_in()
    evicting = {"check_connect_timeout": "500ms", "evict_after": "500ms", **PROBED}
    apilb = start(a=pool(frozen, f"{spare.address}+priority=1", server_names=EVERY_CLIENT,
                         **evicting),
                  alone=pool(frozen, listen="127.0.0.2:0", **evicting))
    for name, backend in [("a", frozen), ("a", spare), ("alone", frozen)]:
        wait_in(apilb, name, backend, health="ready")
    watch, spared = own(Watch(apilb.address)), own(Watch(apilb.frontend("alone")))
    assert watch.server == frozen.name
    frozen.freeze()
    wait_until(lambda: watch.ended, "the eviction")
    assert get(apilb.address).server == spare.name
    wait_in(apilb, "alone", frozen, health="unreachable")
    holds_for(0.5, lambda: not spared.ended, "the watch that has nowhere else to go")
    wait_closes(apilb, "evicted", 1)


def test_suspicion_stays_in_the_pool_whose_clients_fail(start, stand_ins, own):
    victim = stand_ins[0]
    victim.set(ignore_clients=True)
    probed = {**PROBED, "check_interval": "1s"}
    apilb = start(a=pool(*stand_ins, server_names=EVERY_CLIENT, **probed),
                  b=pool(*stand_ins, server_names=["b.test"], **probed))
    for each in stand_ins:
        wait_in(apilb, "a", each, health="ready")

    def suspects(name):
        return [address for address, each in backends_in(apilb, name).items() if "suspect" in each]

    own(Load(apilb.address, 40, Habits(keep=True)))
    wait_until(lambda: victim.address in suspects("a"), "a suspect")
    assert "suspect" in pools(apilb)["a"]["trouble"]
    assert suspects("b") == []


def test_two_pools_have_their_own_health_of_a_shared_backend(start, start_stand_in):
    shared, spare = start_stand_in(failing=NO_ETCD), start_stand_in()
    both = (shared, f"{spare.address}+priority=1")
    apilb = start(a=pool(*both, server_names=[f"a.{CLIENT_DOMAIN}"], **PROBED),
                  b=pool(*both, server_names=[f"b.{CLIENT_DOMAIN}"], check_path="/livez", **PROBED))
    wait_in(apilb, "a", shared, health="unready")
    wait_in(apilb, "a", spare, health="ready")
    wait_in(apilb, "b", shared, health="ready")
    for label, backend in [("a", spare), ("b", shared)]:
        with Client(apilb.address, label=label) as client:
            assert client.server == backend.name


def test_orders_and_counts_of_a_shared_backend_stay_in_one_pool(start, engine, default, own):
    spare = own(Greeter("spare"))
    both = (default, f"{spare.address}+priority=1")
    apilb = start(a=pool(*both, server_names=["a.test"]), b=pool(*both, server_names=["b.test"]))
    in_a, *others = (own(Call(apilb.address, name)) for name in ("a.test", "b.test", "b.test", "c"))
    for name, count in [("a", 1), ("b", 2), ("default", 1)]:
        wait_in(apilb, name, default, connections=count, connections_total=count)

    apilb.ctl("--pool=a", "drain", default.address, "--deadline=100ms", "--wait")
    in_a.wait_reset()
    assert all(call.works() for call in others)
    assert spread(apilb.address, 2, "a.test") == {"spare": 2}
    assert spread(apilb.address, 2, "b.test") == {"default": 2}

    apilb.ctl("--pool=b", "remove", default.address, "--close")
    for call in others[:2]:
        call.wait_reset()
    assert others[2].works()


def test_a_flood_stops_at_half_and_leaves_the_others_their_shares(start, engine, named, own):
    apilb = start("--max-connections=48", a=named("a", "a.test"), b=named("b", "b.test"))
    address = apilb.address

    def crowd(name, count):
        return [own(Call(address, name, source=another_client())).server for _ in range(count)]
    assert crowd("a.test", 60) == ["a"] * 24 + [RESET] * 36
    wait_closes(apilb, "pool_full", 36)
    assert pools(apilb)["a"]["shed_total"] == 36
    assert [each.get("pool") for each in apilb.status()["warnings"]
            if each["kind"] == "clients_shed"] == ["a"]
    # A second flood cannot take the third pool's even share of half.
    assert crowd("b.test", 30)[:8] == ["b"] * 8
    assert crowd("c.test", 8) == ["default"] * 8


def test_a_pools_own_limit_holds_across_a_reload(start, named, own):
    apilb = start(a=named("a", "a.test", max_connections=2), b=named("b", "b.test"))
    held = [own(Call(apilb.address, "a.test")) for _ in range(2)]
    assert reached(apilb.address, "a.test") == RESET
    apilb.ctl("reload")
    assert reached(apilb.address, "a.test") == RESET
    assert reached(apilb.address, "b.test") == "b"
    wait_closes(apilb, "pool_full", 2)
    held[0].close()
    wait_until(lambda: pools(apilb)["a"]["connections"] == 1)
    assert reached(apilb.address, "a.test") == "a"


@pytest.mark.parametrize("change", ["none", "moved", "dropped", "failed"])
def test_a_client_in_mid_hello_is_routed_by_what_holds_after_a_reload(start, engine, installed,
                                                                      named, own, change):
    apilb = start(a=named("a", "a.test"))
    clients = {sent: begin_hello(apilb, own, HELLO[:sent]) for sent in (0, 3, len(HELLO) - 1)}
    if change != "none":
        installed.configure(pools={} if change == "dropped" else {"b": named("b", "a.test")})
    if change == "failed":
        installed.install_script(adopt=f"echo 'balanse: x' > '{installed.config}'")
    assert (apilb.ctl("reload", check=False).returncode != 0) == (change == "failed")
    for sent, client in clients.items():
        client.send(HELLO[sent:])
        assert greeting(client, HELLO) == {"moved": "b", "dropped": "default"}.get(change, "a")


def test_the_hello_timeout_outlasts_a_reload(start, named, own):
    apilb = start("--hello-timeout=1s", a=named("a", "a.test"))
    client = begin_hello(apilb, own)
    apilb.ctl("reload")
    assert client.read_to_end() == (b"", "reset")
    wait_closes(apilb, "hello_timeout", 1)
