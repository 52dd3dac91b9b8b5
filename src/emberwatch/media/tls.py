"""Pin a camera's TLS certificate: accept exactly that certificate, whatever its names, issuer and validity period."""

import re
import selectors
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from emberwatch.errors import EmberwatchError

_PEM_CERTIFICATE = re.compile(f"{ssl.PEM_HEADER}.+?{ssl.PEM_FOOTER}", re.DOTALL)
_LOOPBACK = "127.0.0.1"
_ACCEPT_POLL_S = 0.2
_CHUNK_BYTES = 65_536


def create_pinned_context(path: Path) -> ssl.SSLContext:
    """Create a client context whose handshake fails unless the peer presents a certificate in the PEM or DER file."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        content = path.read_bytes()
        blocks = _PEM_CERTIFICATE.findall(content.decode("latin-1"))
        pinned_certificates = {ssl.PEM_cert_to_DER_cert(block) for block in blocks} or {content}
        context.load_verify_locations(cadata=b"".join(pinned_certificates))  # validates the encoding
    except (OSError, ValueError) as error:
        reason = (
            "it is not a PEM or DER certificate" if isinstance(error, ssl.SSLError | ValueError) else error.strerror
        )
        raise EmberwatchError(f"The certificate {path} cannot be read: {reason}.") from None

    class PinnedSocket(ssl.SSLSocket):
        def do_handshake(self, block: bool = False) -> None:
            super().do_handshake(block)
            if self.getpeercert(binary_form=True) not in pinned_certificates:
                raise ConnectionError(f"its certificate differs from the pinned certificate {path.name}")

    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # replaced by the comparison above
    context.sslsocket_class = PinnedSocket
    return context


@contextmanager
def open_tls_tunnel(host: str, port: int, context: ssl.SSLContext, timeout_s: float) -> Iterator[str]:
    """Yield a loopback `host:port` that forwards to `host` over TLS, because FFmpeg cannot pin a certificate.

    Raise `OSError` if the first connection fails. The tunnel adds no credentials.
    """

    def connect_upstream() -> ssl.SSLSocket:
        with socket.create_connection((host, port), timeout_s) as connection:
            return context.wrap_socket(connection, server_hostname=host)

    def serve_client(client: socket.socket) -> None:
        with (
            client,
            suppress(OSError),
            unused_connections.pop() if unused_connections else connect_upstream() as upstream,
        ):
            _relay_data(client, upstream, timeout_s)

    def accept_clients() -> None:
        while not is_closed.is_set():
            with suppress(OSError):
                threading.Thread(target=serve_client, args=(listener.accept()[0],), daemon=True).start()

    unused_connections = [connect_upstream()]
    is_closed = threading.Event()
    with socket.create_server((_LOOPBACK, 0)) as listener:
        listener.settimeout(_ACCEPT_POLL_S)
        threading.Thread(target=accept_clients, name="tls-tunnel", daemon=True).start()
        try:
            yield f"{_LOOPBACK}:{listener.getsockname()[1]}"
        finally:
            is_closed.set()
            for connection in unused_connections:
                connection.close()


def _relay_data(client: socket.socket, upstream: ssl.SSLSocket, timeout_s: float) -> None:
    """Copy data in both directions until either side closes."""
    with selectors.DefaultSelector() as selector:
        selector.register(client, selectors.EVENT_READ, (client, upstream))
        selector.register(upstream, selectors.EVENT_READ, (upstream, client))
        while True:
            for key, _ in selector.select():
                source, destination = key.data
                source.setblocking(False)  # a readable TLS socket may hold only part of a record
                try:
                    data = source.recv(_CHUNK_BYTES)
                except (ssl.SSLWantReadError, BlockingIOError):
                    continue
                if not data:
                    return
                destination.settimeout(timeout_s)
                destination.sendall(data)
