"""Weights, priorities and limits in the config, beside those that orders give."""

from e2e.control import Conversations, warnings
from rig.client import answers
from rig.tcp import TcpBackend, connect
from rig.wait import wait_until

QUICK = ("--check-interval=50ms", "--slow-start=0")


def attributes(apilb, backend):
    entry = apilb.backend(backend)
    return entry["weight"], entry["priority"], entry["max_connections"], entry["source"]


def test_a_backup_in_the_config_outlasts_orders_and_follows_edits(stand_ins, start_apilb, tmp_path):
    light, heavy, backup = stand_ins
    config = tmp_path / "apilb.yaml"
    config.write_text(f"""\
balance: round-robin
backends:
  - {light.address}
  - {{address: "{heavy.address}", weight: 3}}
  - address: {backup.address}
    priority: 1
    max-connections: 50
""")
    apilb = start_apilb(*QUICK, f"--config={config}", f"--state-file={tmp_path / 'state.json'}")
    apilb.wait_ready()
    assert answers(apilb.address, 8) == {light.name: 2, heavy.name: 6}

    apilb.ctl("add", backup.address, "--weight=2")
    assert attributes(apilb, backup) == (2, 1, 50, "api")
    apilb.ctl("set", light.address, heavy.address, backup.address)
    assert attributes(apilb, heavy) == (3, 0, 0, "api")
    apilb.ctl("reset")
    assert attributes(apilb, backup) == (1, 1, 50, "config")
    light.kill()
    heavy.kill()
    assert answers(apilb.address, 2) == {backup.name: 2}

    config.write_text(config.read_text().replace("priority: 1", "priority: 7"))
    apilb.ctl("reload")
    assert attributes(apilb, backup) == (1, 7, 50, "config")
    assert "MAX-CONNECTIONS" in apilb.ctl("status").stdout


def test_a_backends_own_limit_replaces_the_flag_and_is_saved(start_apilb, own, tmp_path):
    best, backup = own(TcpBackend()), own(TcpBackend())
    flags = ("--check=none", "--backend-max-connections=1", "--connect-timeout=60s",
             f"--state-file={tmp_path / 'state.json'}",
             f"--backends={best.address}+max-connections=3,{backup.address}+priority=1")
    apilb = start_apilb(*flags)
    own(Conversations(apilb.address, 3, best))
    own(Conversations(apilb.address, 1, backup))
    wait_until(lambda: "backends_full" in warnings(apilb))
    own(connect(apilb.address)).send(b"waiting")
    assert best.silent_for(0.2) and backup.silent_for(0)

    apilb.ctl("add", backup.address, "--max-connections=2")
    assert own(backup.accept()).read(7) == b"waiting"
    apilb.stop()
    assert attributes(start_apilb(*flags), backup) == (1, 1, 2, "api")
