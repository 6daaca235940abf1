"""Clients that fail by their own doing, whichever backend they get."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Sequence

from rig.tcp import client_hello, connect

COUNT = 300


def send_nothing(address: str) -> None:
    """Connects COUNT times, and waits until each is closed. The backends need a timeout."""
    with contextlib.ExitStack() as stack:
        for peer in [stack.enter_context(connect(address)) for _ in range(COUNT)]:
            assert peer.read_to_end()[0] == b""


def abort_handshakes(addresses: Sequence[str]) -> None:
    """COUNT at each address, over about 3 s: with FIN or a reset, before or after the answer."""
    hello = client_hello()

    def abort(address: str, number: int) -> None:
        with connect(address) as peer:
            peer.send(hello)
            if number % 5:
                assert peer.read(1)
            if number % 2:
                peer.reset()
            else:
                peer.send_fin()
                peer.read_to_end()

    with ThreadPoolExecutor(4 * len(addresses)) as pool:
        jobs = []
        for number in range(COUNT):
            jobs += [pool.submit(abort, address, number) for address in addresses]
            time.sleep(0.01)
    for job in jobs:
        job.result()
