"""Peers whose packets are dropped, as when a machine loses power."""

import pytest

from rig import faults
from rig.address import join
from rig.needs import usable_engines
from rig.promises import assert_dead_backend_hidden
from rig.tcp import converse


def test_dropped_packets_delay_nobody_long_and_clients_are_freed(namespace, stand_ins, start_trial):
    trial = start_trial(stand_ins, faster=True)
    assert_dead_backend_hidden(faults.drop_packets(trial, stand_ins[0], namespace))


@pytest.mark.slow
def test_keepalive_reaps_a_vanished_client(namespace, start_apilb, tcp_backend, own):
    servers = []
    for engine in usable_engines():
        apilb = start_apilb("--check=none", backends=[tcp_backend], engine=engine)
        client, server = map(own, converse(apilb.address, tcp_backend))
        namespace.drop(join(*client.socket.getsockname()))
        servers.append(server)
    assert servers[0].silent_for(55)
    assert all(server.read_to_end() == (b"", "reset") for server in servers)
