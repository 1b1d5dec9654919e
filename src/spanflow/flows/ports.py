"""Opening a port to listen on, with a clear message if it is taken."""

import errno
import socket

from spanflow.qa_model.errors import SpanflowError

HOST = "127.0.0.1"


def listener(port: int = 0, option: str = "", host: str = HOST) -> socket.socket:
    """A listening socket, by default on any free port. `option` is the flag with which the user chooses another."""
    try:
        server = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SpanflowError(f"Port {port} is taken. Choose another with {option}.") from None
        raise SpanflowError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply waits 40 ms for an acknowledgement
    return server
