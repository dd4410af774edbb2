"""Labelled recordings, run through a model once and then decoded at any settings."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harken.engines.errors import HarkenError
from harken.engines.model import Model
from harken.engines.onnx_runtime import OnnxRuntimeEngine
from harken.engines.protocol import Floats
from harken.engines.settings import ModelInfo
from harken.offline.data.tables import Row, read_table
from harken.offline.evaluation.matching import Span
from harken.realtime.audio_file import SUFFIXES, audio_files
from harken.realtime.messages import Offset
from harken.realtime.selection import Selection
from harken.realtime.stream import Stream
from harken.realtime.text import label_key, slug

WHOLE_FILE: Span = (0.0, math.inf)
Truth = dict[str, list[Span]]  # by `label_key`


class Heard(NamedTuple):
    """What a model made of `samples` samples of audio, and of the silence that flushed it."""

    samples: int
    lfbe: Floats
    cam: Floats


class _Tap(OnnxRuntimeEngine):
    """Keeps what goes through it."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.lfbe: list[Floats] = []
        self.cam: list[Floats] = []

    def step(self, lfbe: Floats, slots: Sequence[int]) -> Floats:
        cam = super().step(lfbe, slots)
        self.lfbe.append(lfbe[0])
        self.cam.append(cam[0].copy())
        return cam


def hear(model: Model, audio: Iterable[Floats]) -> Heard:
    tap = _Tap(model)
    stream = Stream("", model.info, Selection(model.info.labels, only=()))
    for samples in audio:
        for block in stream.cut(samples):
            stream.advance(block, tap)
    stream.finish(tap)
    return Heard(stream.position, np.concatenate(tap.lfbe), np.concatenate(tap.cam))


def replay(heard: Heard, info: ModelInfo, selection: Selection) -> list[Offset]:
    """The events that the live decoder gives with the settings in `info`."""
    stream = Stream("", info, selection)
    stream.position = heard.samples
    events = stream.decode_last(heard.cam, heard.lfbe)
    return [event for event in events if isinstance(event, Offset)]


def labelled(source: Path, labels: Iterable[str]) -> Iterator[tuple[Path, Truth]]:
    """The recordings of a label table, or of a folder that has a folder per label."""
    if source.is_dir():
        keys = {slug(label): label_key(label) for label in labels}
        for file in audio_files(source):
            if file.parent == source:
                raise HarkenError(
                    f"{file}: expected it in a folder named after its label, or in `none`"
                )
            name = file.relative_to(source).parts[0]
            yield file, {keys.get(name, label_key(name)): [WHOLE_FILE]}
        return
    truths: dict[Path, Truth] = defaultdict(lambda: defaultdict(list))
    for row in read_table(source):
        truth = truths[find_audio(source, row)]
        for label in row.labels:
            truth[label_key(label)].append(row.span_s or WHOLE_FILE)
    yield from truths.items()


def find_audio(table: Path, row: Row, folder: Path | None = None) -> Path:
    """A row's recording: in `folder`, or else beside the table or in the folder of its name."""
    folders = [folder] if folder else [table.parent, table.with_suffix("")]
    for suffix in ("", *sorted(SUFFIXES)):  # Audacity's labels give no extension
        for place in folders:
            if (file := place / (row.file + suffix)).is_file():
                return file
    raise HarkenError(
        f"{table}, line {row.line}: {row.file} is not in {' or '.join(map(str, folders))}"
    )
