"""--prefer-local, with one backend on this host and one across a link."""

from rig.client import answers
from rig.namespace import Namespace
from rig.stand_in import STOPPING


def test_the_local_backend_gets_everything_while_it_is_ready(namespace, engine, start_apilb,
                                                             start_stand_in, own):
    far = own(Namespace())
    namespace.run("ip", "link", "add", "wire", "type", "veth", "peer", "name", "wire",
                  "netns", far.path)
    for side, host in ((namespace, "10.0.0.1"), (far, "10.0.0.2")):
        side.run("ip", "address", "add", f"{host}/24", "dev", "wire")
        side.run("ip", "link", "set", "dev", "wire", "up")
    local = start_stand_in("local", host="10.0.0.1")
    with far.entered():
        remote = start_stand_in("remote", host="10.0.0.2")

    plain, apilb = (start_apilb(*flags, backends=[remote, local])
                    for flags in ([], ["--prefer-local"]))
    plain.wait_ready()
    apilb.wait_ready()
    assert set(answers(plain.address, 40)) == {"local", "remote"}
    assert answers(apilb.address, 40) == {"local": 40}

    local.set(failing=STOPPING)
    apilb.wait_backend(local, health="stopping")
    assert answers(apilb.address, 10) == {"remote": 10}
