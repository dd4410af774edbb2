"""CURVE, tried on loopback."""

import shutil
import stat
import time
from contextlib import closing

import pytest

from harken.engines.errors import HarkenError
from harken.realtime.keys import KeyFolder
from harken.realtime.outputs.zeromq import Publisher, is_local
from harken.realtime.subscriber import Subscriber
from tests.support import Subscription, assert_one_line, free_endpoint, run, until


def test_only_an_allowed_client_hears(start, tmp_path):
    home, friend, stranger = (tmp_path / name for name in ("home", "friend", "stranger"))
    assert run("keys", home).returncode == 0
    assert_one_line(run("keys", home), "already")
    assert all(stat.S_IMODE(path.stat().st_mode) & 0o077 == 0 for path in (home, *home.iterdir()))
    endpoint = free_endpoint()
    assert_one_line(
        run("listen", "-", "--publish", endpoint, "--keys", home), "no client is allowed"
    )
    for client in (friend, stranger):
        KeyFolder(client).create()
        shutil.copy(home / "harken.key", client / "trusted" / "127.0.0.1.key")
    shutil.copy(friend / "harken.key", home / "trusted" / "friend.key")
    listener = start("listen", "hall=-", "--publish", endpoint, "--keys", home)
    with (
        closing(Subscriber([endpoint], friend)) as allowed,
        closing(Subscriber([endpoint], stranger)) as refused,
        Subscription(endpoint) as plain,
    ):
        assert until(lambda: list(allowed.poll()))[0][1].source == "hall"
        time.sleep(2)
        assert list(refused.poll()) == plain.messages == []
    assert listener.finish()[0] == 0


@pytest.mark.parametrize("host", ["*", "0.0.0.0", "[::]", "eth0", "192.0.2.1", "127.0.0.1.example"])
def test_beyond_loopback_needs_keys(host, monkeypatch):
    bound = []
    monkeypatch.setattr("zmq.Socket.bind", lambda _, endpoint: bound.append(endpoint))
    monkeypatch.setattr("zmq.Socket.connect", lambda _, endpoint: bound.append(endpoint))
    for make in (Publisher, lambda endpoint: Subscriber([endpoint])):
        with pytest.raises(HarkenError, match="--keys"):
            make(f"tcp://{host}:5570")
    assert all(endpoint.startswith("inproc://") for endpoint in bound)


def test_what_is_local():
    assert all(
        map(is_local, ["tcp://127.0.0.1:1", "tcp://localhost:1", "tcp://[::1]:1", "ipc://x"])
    )
