"""Files that their owner alone may read."""

import os
from pathlib import Path
from typing import BinaryIO


def private_folder(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def create_private(path: Path) -> BinaryIO:
    """A new file, private from its first moment. It never replaces one."""
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))
