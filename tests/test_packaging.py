"""What a user installs and reads."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from harken.cli import build_parser
from tests.support import RATE, ROOT, assert_one_line, free_endpoint, run

FOLDERS = {
    "harken": "harken",
    "engines": "harken/engines",
    "offline": "harken/offline",
    "realtime": "harken/realtime",
}
COMMANDS = build_parser()._subparsers._group_actions[0].choices


def test_the_wheel_holds_every_file_even_from_a_clone_without_links(tmp_path):
    source, expected = tmp_path / "source", set()
    for folder, installed in FOLDERS.items():
        skipped = shutil.ignore_patterns("__pycache__", "engines", "offline", "realtime")
        shutil.copytree(ROOT / folder, source / folder, ignore=skipped)
        files = (file for file in (source / folder).rglob("*") if file.is_file())
        expected |= {
            f"{installed}/{file.relative_to(source / folder).as_posix()}" for file in files
        }
    for name in ("pyproject.toml", "README.md", "LICENSE", "NOTICE.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"],
        cwd=source,
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next((source / "dist").iterdir())) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == expected


@pytest.mark.parametrize("name", COMMANDS)
def test_every_commands_example_parses(name):
    example = COMMANDS[name].epilog.split()[2:]
    assert build_parser().parse_args(example).run.__name__ == name
    assert "example: harken" in COMMANDS[name].format_help()


def test_a_command_that_needs_an_extra_names_it(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['torch'] = None\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert_one_line(run("train", "recipe.toml"), "[train]")


def test_the_subscriber_example_runs(start, speech):
    endpoint = free_endpoint()
    command = [sys.executable, ROOT / "examples" / "subscribe.py", endpoint]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as example:
        listener = start("listen", "hall=-", "--publish", endpoint)
        listener.wait(listener.wait(type="status")["at"] + 0.5)
        listener.feed(speech)
        listener.feed(speech[:RATE])
        lines = [example.stdout.readline() for _ in range(2)]
        example.kill()
    assert "speech began in hall" in lines[0] and "speech ended" in lines[1]
