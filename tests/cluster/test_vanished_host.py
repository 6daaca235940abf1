"""Peers whose packets are dropped, as when a machine loses power."""

from rig import faults
from rig.promises import assert_dead_backend_hidden


def test_dropped_packets_delay_nobody_long_and_clients_are_freed(namespace, stand_ins, start_trial):
    trial = start_trial(stand_ins, faster=True)
    assert_dead_backend_hidden(faults.drop_packets(trial, stand_ins[0], namespace))
