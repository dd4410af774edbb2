"""Real servers on loopback, which tests start, freeze, kill and restart."""

import os
import signal
import socket
import subprocess
from contextlib import contextmanager

from paho.mqtt.client import CallbackAPIVersion, Client

from tests.support import Inbox, free_port, program, until


class Server:
    env = None
    process = None

    def start(self):
        self.process = self._spawn(self.command)
        until(self._answers)

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def _spawn(self, command):
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return subprocess.Popen(list(map(str, command)), env=self.env, **quiet)

    def _answers(self):
        with socket.socket(self.family) as probe:
            return probe.connect_ex(self.address) == 0


class PulseAudio(Server):
    """Whatever `play` plays, a process with `env` records from the microphone `vmic`."""

    family = socket.AF_UNIX

    def __init__(self, folder):
        self.folder, self.address = folder, str(folder / "s")
        self.players = []
        self.plug("vmic")
        (folder / "client.conf").write_text("autospawn = no\n")
        self.env = os.environ | {
            "HOME": str(folder),
            "XDG_RUNTIME_DIR": str(folder),
            "PULSE_SERVER": f"unix:{self.address}",
            "ALSA_CONFIG_PATH": str(folder / "asound.conf"),
            "PULSE_CLIENTCONFIG": str(folder / "client.conf"),
            "JACK_NO_START_SERVER": "1",
        }
        self.command = [
            program("pulseaudio"),
            *("-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no"),
            *("--disable-shm", "--realtime=no", "--high-priority=no"),
            *(
                "-L",
                "module-null-sink sink_name=mic rate=16000 channels=1 format=s16le norewinds=1",
            ),
            *("-L", f"module-native-protocol-unix socket={self.address} auth-anonymous=1"),
        ]

    def plug(self, *names):
        lines = (
            f'pcm.{name} {{ type pulse; device "mic.monitor" }}\n' for name in ("default", *names)
        )
        (self.folder / "asound.conf").write_text("".join(lines))

    def play(self, file):
        self.players.append(self._spawn([program("paplay"), "-d", "mic", file]))
        return self.players[-1]

    def kill(self):
        super().kill()
        for player in self.players:
            player.kill()
            player.wait()


class Camera(Server):
    """mediamtx, and ffmpeg sending it a file in a loop. Readers need a password."""

    family = socket.AF_INET
    PASSWORD = "s3cretpw"

    def __init__(self, folder, file, codec=("-c:a", "aac")):
        self.address = "127.0.0.1", free_port()
        place = "{}:{}".format(*self.address)
        self.url = f"rtsp://cam:{self.PASSWORD}@{place}/audio"
        (folder / "mediamtx.yml").write_text(
            f"rtspAddress: {place}\nrtspTransports: [tcp]\n"
            "rtmp: false\nhls: false\nwebrtc: false\nsrt: false\npaths: {all_others: }\n"
            f"authInternalUsers:\n- user: cam\n  pass: {self.PASSWORD}\n"
            "  permissions: [{action: read}, {action: publish}]\n"
        )
        self.command = [program("mediamtx"), folder / "mediamtx.yml"]
        self._sender = [program("ffmpeg"), "-re", "-stream_loop", "-1", "-i", file, *codec]
        self._sender += ["-f", "rtsp", "-rtsp_transport", "tcp", self.url]

    def start(self):
        super().start()
        self.sender = self._spawn(self._sender)

    def kill(self):
        super().kill()
        self.sender.kill()
        self.sender.wait()


class Mosquitto(Server):
    family = socket.AF_INET

    def __init__(self, folder, settings="allow_anonymous true"):
        self.port = free_port()
        self.address, self.url = ("127.0.0.1", self.port), f"mqtt://127.0.0.1:{self.port}"
        user = "user root\n" if os.geteuid() == 0 else ""  # or it could not read the test's files
        config = f"{user}listener {self.port} 127.0.0.1\npersistence false\n{settings}\n"
        (folder / "mosquitto.conf").write_text(config)
        self.command = [program("mosquitto"), "-c", folder / "mosquitto.conf"]


@contextmanager
def observer(broker):
    inbox, client = Inbox(), Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _c, _d, m: inbox.add(
        {"topic": m.topic, "text": m.payload.decode(errors="replace")}
    )
    client.connect("127.0.0.1", broker.port)
    client.subscribe("#", 1)
    client.loop_start()
    inbox.publish = client.publish
    inbox.latest = lambda topic: next((m["text"] for m in reversed(inbox.all(topic=topic))), None)
    yield inbox
    client.disconnect()
    client.loop_stop()
