"""Plain TCP traffic in which every byte is checked."""

import contextlib
import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from rig.tcp import TcpBackend, connect


class EchoBackend(TcpBackend):
    """Sends back what it reads, then FIN."""

    def __init__(self):
        super().__init__()
        self.socket.settimeout(None)
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.socket.shutdown(socket.SHUT_RDWR)
        super().close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._echo, args=[self.accept()], daemon=True).start()

    @staticmethod
    def _echo(peer):
        peer.socket.settimeout(None)
        with peer, contextlib.suppress(OSError):
            while data := peer.socket.recv(1 << 18):
                peer.send(data)


def fill(peer):
    """Sends until every buffer on the way is full, and returns what it sent."""
    sent, generator = bytearray(), random.Random(1)
    peer.socket.settimeout(0.3)
    with contextlib.suppress(TimeoutError):
        while True:
            block = generator.randbytes(1 << 16)
            sent += block[:peer.socket.send(block)]
    return bytes(sent)


def _blocks(seed, largest):
    """Never the start of a ClientHello."""
    generator = random.Random(seed)
    while True:
        yield b"#" + generator.randbytes(generator.randrange(largest))


class Streams:
    """Long streams of small and of large blocks, and churn, to an EchoBackend until `finish`."""

    def __init__(self, address):
        self._stopping = threading.Event()
        self._pool = ThreadPoolExecutor(8)
        self._jobs = [self._pool.submit(self._churn, address)]
        for seed, largest in enumerate((300, 20_000, 600_000)):
            peer = connect(address, window=1 << 16)
            self._jobs += [self._pool.submit(self._write, peer, _blocks(seed, largest))]
            self._jobs += [self._pool.submit(self._read, peer, _blocks(seed, largest))]

    def finish(self):
        """Raises whatever went wrong."""
        self.close()
        churned, *counts = (job.result() for job in self._jobs)
        assert churned > 0 and counts[::2] == counts[1::2] and all(counts), counts

    def close(self):
        self._stopping.set()
        self._pool.shutdown()

    def _write(self, peer, blocks):
        sent = 0
        while not self._stopping.wait(0.01):
            peer.send(next(blocks))
            sent += 1
        peer.send_fin()
        return sent

    @staticmethod
    def _read(peer, blocks):
        with peer:
            for count, block in enumerate(blocks):
                if not (received := peer.read(len(block))):
                    return count
                assert received == block, f"block {count} differs"
                # Slower than the largest writer, so that apilb holds bytes at each reload.
                time.sleep(len(block) / 20e6)

    def _churn(self, address):
        for count, block in enumerate(_blocks(-1, 2000), 1):
            with connect(address) as peer:
                peer.send(block)
                peer.send_fin()
                assert peer.read_to_end() == (block, "fin")
            if self._stopping.wait(0.005):
                return count
