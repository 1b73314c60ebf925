import socket
import time


def eventually(look, holds=bool, seconds=90):
    """Returns what `look` gives once it holds. The bound only ends a hung test; it measures nothing."""
    deadline = time.monotonic() + seconds
    while not holds(seen := look()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Gave up after {seconds} s. Last seen: {seen!r}")
        time.sleep(0.1)
    return seen


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
