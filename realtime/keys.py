"""CURVE keys, for publishing beyond this machine.

A key folder holds the machine's own pair (`harken.key_secret`, `harken.key`) and, in `trusted/`,
the public keys of others: a listener's allowed clients, or a dashboard's listeners.
"""

from pathlib import Path
from typing import TYPE_CHECKING

import zmq

from harken.engines.errors import HarkenError
from harken.realtime.private_files import create_private, private_folder

if TYPE_CHECKING:
    from zmq.auth.thread import ThreadAuthenticator


class KeyFolder:
    def __init__(self, folder: Path) -> None:
        self.folder, self.trusted = folder, folder / "trusted"
        self.public, self._secret = folder / "harken.key", folder / "harken.key_secret"

    def create(self) -> None:
        if self._secret.exists() or self.public.exists():
            raise HarkenError(f"{self.folder} already holds keys")
        private_folder(self.folder)
        private_folder(self.trusted)
        public, secret = zmq.curve_keypair()
        certificate = b'curve\n    public-key = "%b"\n' % public
        with create_private(self._secret) as file:
            file.write(certificate + b'    secret-key = "%b"\n' % secret)
        with create_private(self.public) as file:
            file.write(certificate)

    def serve(self, socket: zmq.Socket[bytes]) -> "ThreadAuthenticator":
        """Let only trusted clients into `socket`'s later bindings. The caller stops the result."""
        from zmq.auth.thread import ThreadAuthenticator

        self._identify(socket)
        if not [_load(file) for file in self.trusted.glob("*.key")]:
            raise HarkenError(
                f"no client is allowed; copy each one's harken.key to {self.trusted}/NAME.key"
            )
        gate = ThreadAuthenticator(socket.context)
        gate.start()
        gate.configure_curve("harken", self.trusted)
        socket.set(zmq.CURVE_SERVER, 1)
        socket.set(zmq.ZAP_DOMAIN, b"harken")
        return gate

    def call(self, socket: zmq.Socket[bytes], host: str) -> None:
        """Prepare `socket` to connect to the listener whose key is `trusted/HOST.key`."""
        self._identify(socket)
        file = self.key_of(host)
        if not file.exists():
            raise HarkenError(f"the key of {host} is missing; copy its harken.key to {file}")
        socket.set(zmq.CURVE_SERVERKEY, _load(file)[0])

    def key_of(self, host: str) -> Path:
        return self.trusted / f"{host.replace(':', '_')}.key"

    def _identify(self, socket: zmq.Socket[bytes]) -> None:
        public, secret = _load(self._secret) if self._secret.exists() else (b"", None)
        if secret is None:
            raise HarkenError(
                f"{self.folder} holds no secret key; make one with `harken keys {self.folder}`"
            )
        socket.set(zmq.CURVE_PUBLICKEY, public)
        socket.set(zmq.CURVE_SECRETKEY, secret)


def _load(file: Path) -> tuple[bytes, bytes | None]:
    from zmq.auth import load_certificate

    try:
        public, secret = load_certificate(file)
        if len(public) != 40 or len(secret or public) != 40:
            raise ValueError
    except ValueError as error:
        raise HarkenError(f"{file}: damaged, or not a key from `harken keys`") from error
    return public, secret
