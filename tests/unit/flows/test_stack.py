"""What `spanflow up` checks before it starts any server."""

import socket

from tests.support.servers import free_port


def test_a_taken_port_is_refused(cli, home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is taken" in cli("up", "--prefect-port", free_port(), "--mlflow-port", port, fails=True)
    assert not home.exists()
