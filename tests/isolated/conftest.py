"""These tests run only through `tests/test_isolated.py`, in a network namespace of their own."""

import fcntl
import os
import socket
import struct

import pytest
import trustme

from omniloop.kit.relay.provider import network
from tests.relay_harness import relaying

collect_ignore_glob = [] if os.environ.get("ISOLATED") else ["test_*.py"]

_SET_FLAGS, _UP = 0x8914, 1


@pytest.fixture(scope="session", autouse=True)
def _only_loopback():
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH14x", b"lo", _UP))
        with pytest.raises(OSError, match="unreachable"):
            control.connect(("192.0.2.1", 9))  # An address that is set aside for examples.


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    authority = trustme.CA()
    authority.file = str(tmp_path_factory.mktemp("authority") / "ca.pem")
    authority.cert_pem.write_to_path(authority.file)
    return authority


@pytest.fixture
async def new_agent():
    network.tls_context.cache_clear()  # A service's variables never change, but a test's do.
    async with relaying() as make:
        yield make
