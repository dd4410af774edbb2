import os

import pytest
import soundfile

from harken.realtime.config import read_config
from tests.support import RATE, ROOT, assert_one_line, free_endpoint, run

CONFIG = """\ufeff# as Notepad saves it\r
only = ["music"]\r
publish = "${WHERE}"\r
history = false\r
[sources.a]\r
source = "sound.wav"\r
only = ["Speech"]\r
[sources.b]\r
source = "sound.wav"\r
"""


def test_each_source_has_its_classes_and_flags_override_them(start, tmp_path, speech):
    soundfile.write(tmp_path / "sound.wav", speech, RATE)
    (tmp_path / "harken.toml").write_bytes(CONFIG.encode())
    for flags, sources in (
        ((), {"a"}),
        (("--only", "speech"), {"a", "b"}),
        (("--only", "cough"), set()),
    ):
        env = os.environ | {"WHERE": free_endpoint()}
        listener = start("listen", "--config", tmp_path / "harken.toml", *flags, env=env)
        assert listener.finish()[0] == 0
        assert {event["source"] for event in listener.all(type="onset")} == sources


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("sensitivty = 1", "sensitivty"),
        ('[mqtt]\nurl = "mqtt://127.0.0.1"\npasword = "hush"', "pasword"),
        ('[sources.a]\nsource = "-"\nonly = ["dog"]', "unknown label 'dog'"),
        ('publish = "${NOT_SET}"', "NOT_SET"),
        ("threads = 0", "threads"),
        ('model = "C:\\Users\\me\\home.onnx"', "single quotes"),
        ("engine = \u201cauto\u201d", "curly quotes"),
        ("[mqtt]\npassword = hush", "line 2"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, words):
    (tmp_path / "harken.toml").write_text(text, "utf-8")
    result = run("listen", "--config", tmp_path / "harken.toml")
    assert_one_line(result, words)
    assert "hush" not in result.stderr


def test_the_example_is_valid(monkeypatch):
    monkeypatch.setenv("PORCH_PASSWORD", "hush")
    config = read_config(ROOT / "examples" / "harken.toml")
    assert ":hush@" in config.sources["porch"].source
