"""A run's folder says which recipe it belongs to."""

from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from harken.engines.disk import write_atomically
from harken.engines.errors import HarkenError
from harken.offline.training.trainer import CHECKPOINT

RUN_FILE = "run.json"

Table = list[list[str]]  # a header, then rows

_Recipe = TypeVar("_Recipe")


class Run(msgspec.Struct, Generic[_Recipe]):
    recipe: _Recipe
    classes: list[str]
    data: str = ""  # a digest of the clips and their labels


def read_run(folder: Path, kind: type[_Recipe]) -> Run[_Recipe]:
    if not (folder / RUN_FILE).exists():
        raise HarkenError(f"{folder} holds no run; expected a folder that `harken train` wrote")
    shape: Any = Run[kind]  # type: ignore[valid-type]
    try:
        run: Run[_Recipe] = msgspec.json.decode((folder / RUN_FILE).read_bytes(), type=shape)
    except msgspec.DecodeError as error:
        raise HarkenError(f"{folder} holds a run of another recipe: {error}") from error
    return run


def open_run(folder: Path, run: Run[_Recipe]) -> None:
    """Make `folder` this run's, unless it holds another's checkpoints."""
    if any(folder.rglob(CHECKPOINT)) and (old := read_run(folder, type(run.recipe))) != run:
        other = "on other clips" if old.recipe == run.recipe else "of another recipe"
        raise HarkenError(
            f"{folder} holds a run {other}; delete it, or choose another --run folder"
        )
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / RUN_FILE, msgspec.json.encode(run))
