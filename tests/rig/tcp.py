"""Plain TCP ends for byte-exact conversations. Use them with --check=none."""

import fcntl
import select
import socket
import ssl
import struct
import termios
from typing import Optional, Sequence

from rig.address import family, join, split
from rig.wait import PATIENCE, wait_until


class Peer:
    """One end of a connection. Every call gives up after PATIENCE."""

    def __init__(self, connected: socket.socket) -> None:
        self.socket = connected
        self.socket.settimeout(PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, data: bytes) -> None:
        self.socket.sendall(data)

    def send_fin(self) -> None:
        self.socket.shutdown(socket.SHUT_WR)

    def read(self, size: int) -> bytes:
        """Fewer than `size` bytes only if FIN came first."""
        data = bytearray()
        while len(data) < size and (part := self.socket.recv(min(size - len(data), 1 << 20))):
            data += part
        return bytes(data)

    def read_to_end(self) -> tuple[bytes, str]:
        """The remaining bytes, and what ended them: "fin" or "reset"."""
        data = bytearray()
        try:
            while part := self.socket.recv(1 << 20):
                data += part
        except ConnectionResetError:
            return bytes(data), "reset"
        return bytes(data), "fin"

    def silent_for(self, seconds: float) -> bool:
        """Whether no byte, FIN or reset arrives."""
        return not readable([self.socket], seconds)

    def unacknowledged(self) -> int:
        """Bytes sent that the other end's kernel has not taken."""
        return int(struct.unpack("i", fcntl.ioctl(self.socket, termios.TIOCOUTQ, bytes(4)))[0])

    def reset(self) -> None:
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def close(self) -> None:
        self.socket.close()

    def __enter__(self) -> "Peer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class TcpBackend:
    """A listener whose connections the test accepts and plays by hand."""

    def __init__(self, host: str = "127.0.0.1", port: int = 0, backlog: int = 4096) -> None:
        self.socket = socket.create_server((host, port), family=family(host), backlog=backlog)
        self.socket.settimeout(PATIENCE)
        self.port: int = self.socket.getsockname()[1]
        self.address = join(host, self.port)

    def accept(self) -> Peer:
        return Peer(self.socket.accept()[0])

    def wait_for(self, host: str) -> None:
        """Accepts and closes connections until one has come from there."""
        def is_next() -> bool:
            accepted, peer = self.socket.accept()
            accepted.close()
            return bool(peer[0] == host)
        wait_until(is_next, f"a connection from {host}")

    def silent_for(self, seconds: float) -> bool:
        """Whether nobody connects."""
        return not readable([self.socket], seconds)

    def close(self) -> None:
        self.socket.close()


def readable(sockets: Sequence[socket.socket], seconds: float) -> list[socket.socket]:
    poll = select.poll()
    for each in sockets:
        poll.register(each, select.POLLIN)
    ready = dict(poll.poll(seconds * 1000))
    return [each for each in sockets if each.fileno() in ready]


def connect(address: str, window: Optional[int] = None, source: Optional[str] = None) -> Peer:
    """`window` limits the bytes that the kernel takes in while nobody reads."""
    host, port = split(address)
    peer = Peer(socket.socket(family(host)))
    if source:
        peer.socket.bind((source, 0))
    if window:
        peer.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, window)
    peer.socket.connect((host, port))
    return peer


def accept_any(backends: Sequence[TcpBackend]) -> tuple[TcpBackend, Peer]:
    ready = readable([backend.socket for backend in backends], PATIENCE)
    assert ready, "no backend got a connection"
    backend = next(backend for backend in backends if backend.socket is ready[0])
    return backend, backend.accept()


def converse(address: str, *backends: TcpBackend, window: Optional[int] = None,
             source: Optional[str] = None) -> tuple[Peer, Peer]:
    """The client's and the backend's end of a new connection that is committed to its backend."""
    client = connect(address, window, source)
    client.send(b"hello")
    _, server = accept_any(backends)
    assert server.read(5) == b"hello"
    return client, server


def is_reset(address: str) -> bool:
    """Whether a new client is turned away with a reset."""
    try:
        with connect(address) as client:
            client.send(b"hello")
            return client.read_to_end() == (b"", "reset")
    except (ConnectionResetError, BrokenPipeError):
        return True


def client_hello(name: str = "kubernetes", ciphers: Optional[str] = None) -> bytes:
    """A real first flight of TLS. With `ciphers`, it offers only those, and TLS 1.2."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ciphers:
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers(ciphers)
    outgoing = ssl.MemoryBIO()
    tls = context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name)
    try:
        tls.do_handshake()
    except ssl.SSLWantReadError:
        pass
    return outgoing.read()
