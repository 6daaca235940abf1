"""apilbctl clients and close, the filters, and the warning that names a hog."""

import json

import pytest

from e2e.pooling import RESET, Call, pool, reached, wait_closes
from rig.apilb import http_request
from rig.wait import wait_until

HOG, NODE, OTHER = "127.0.1.5", "127.0.1.6", "127.0.2.5"


def listed(apilb, command, *flags):
    return json.loads(apilb.ctl(command, "--json", *flags).stdout)[command]


def test_clients_are_summed_up_and_one_is_closed(engine, start, own):
    apilb = start("--workers=3", "--log-connections")
    hogs = [own(Call(apilb.address, source=HOG)) for _ in range(40)]
    node = own(Call(apilb.address, source=NODE))
    other = own(Call(apilb.address, source=OTHER, first=b"x" * 3000))
    wait_until(lambda: [(each["address"], each["connections"], each["bytes_to_backend"])
                        for each in listed(apilb, "clients")] == [
        (HOG, 40, 200), (OTHER, 1, 3000), (NODE, 1, 5)])
    assert apilb.ctl("clients").stdout.splitlines()[1].split()[:2] == [HOG, "40"]

    assert apilb.ctl("close", HOG).stdout == f"closed 40 connections of {HOG}\n"
    for call in hogs:
        call.wait_reset()
    assert node.works() and other.works()
    wait_closes(apilb, "closed", 40)
    assert apilb.api("POST", f"/v1/clients/{HOG}/close") == {"closed": 0}
    assert apilb.api("POST", "/v1/clients/127.0.1.0/24/close") == {"closed": 1}
    assert other.works()
    assert "closed 1 connection " in apilb.ctl("close", "127.0.0.0/8").stdout
    wait_until(lambda: f"client_closed client={HOG} connections=40" in apilb.log)


def test_filters_narrow_each_of_the_three(start, default, a, b, own):
    apilb = start("--listen=one=127.0.0.1:0,two=127.0.0.1:0", pools={
        "a": pool(a, server_names=["a.test"]),
        "b": pool(f"localhost:{b.port}", server_names=["b.test"])})
    wait_until(lambda: reached(apilb.address, "b.test") == "b")
    wait_until(lambda: apilb.connections() == 0)
    for source, frontend, name in [(HOG, "one", None), (NODE, "one", "a.test"),
                                   (OTHER, "two", "b.test")]:
        own(Call(apilb.frontend(frontend), name, source=source))
    for flags, expected in {
            (f"--client={HOG}",): {HOG}, ("--client=127.0.1.0/24",): {HOG, NODE},
            ("--client=::/0",): set(), (f"--backend={a.address}",): {NODE},
            ("--backend=127.0.0.1",): {HOG, NODE, OTHER}, ("--backend=127.0.0.9",): set(),
            (f"--backend=LOCALHOST:{b.port}",): {OTHER}, ("--frontend=two",): {OTHER},
            ("--pool=default",): {HOG}, ("--pool=a", "--frontend=two"): set()}.items():
        assert {each["address"] for each in listed(apilb, "clients", *flags)} == expected, flags
        assert {each["client"].partition(":")[0]
                for each in listed(apilb, "connections", *flags)} == expected, flags
    assert "closed 1 " in apilb.ctl("close", "0.0.0.0/0", "--pool=a").stdout
    assert "closed 1 " in apilb.ctl("close", "0.0.0.0/0", "--frontend=one").stdout
    assert [each["address"] for each in listed(apilb, "clients")] == [OTHER]


@pytest.mark.parametrize("arguments, status, cause", [
    (["close"], 2, "close CLIENT"), (["close", ""], 2, "not an IP address"),
    (["close", "127.0.0.1:80"], 2, "not an IP address"), (["close", "127.0.0.1/8"], 2, "bits set"),
    (["close", "127.0.0.1", "--frontend="], 2, "not empty"),
    (["close", "127.0.0.1", "--frontend=absent"], 1, "no frontend 'absent'"),
    (["clients", "--backend=absent"], 1, "no backend has the name"),
    (["connections", "--client=x"], 2, "client: 'x'"), (["clients", "--pool=x"], 1, "no pool")])
def test_a_mistake_closes_nothing(start, own, arguments, status, cause):
    apilb = start()
    call = own(Call(apilb.address))
    result = apilb.ctl(*arguments, check=False)
    assert result.returncode == status and cause in result.stderr
    assert apilb.request("POST", "/v1/clients//close").status == 400
    assert call.works()


def test_the_shed_warning_names_the_hog_but_not_on_the_admin_port(start, own):
    apilb = start("--admin-listen=127.0.0.1:0", max_connections=20)
    for _ in range(19):
        own(Call(apilb.address, source=HOG))
    own(Call(apilb.address, source=NODE))
    assert reached(apilb.address, source=OTHER) == RESET
    wait_until(lambda: f"{HOG} holds the most, 19" in apilb.ctl("status").stdout)
    wait_until(lambda: f"top_client={HOG} top_client_connections=19" in apilb.log)

    admin = apilb.status()["admin_address"]
    for path in ("/", "/v1/status", "/metrics"):
        body = http_request(admin, "GET", path).body.decode()
        assert "clients_shed" in body and not any(each in body for each in (HOG, NODE, OTHER))
    assert http_request(admin, "GET", "/v1/clients").status == 404
    assert http_request(admin, "POST", f"/v1/clients/{HOG}/close").status == 404
