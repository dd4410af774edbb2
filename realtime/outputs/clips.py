"""Saving the audio around each event, for users who ask for it."""

import logging
import re
import threading
from collections import defaultdict, deque
from pathlib import Path
from queue import Full, Queue

import numpy as np

from harken.engines.protocol import Floats
from harken.realtime.messages import Event, Offset, Onset, Report
from harken.realtime.outputs.base import AudioOutput
from harken.realtime.private_files import create_private, private_folder
from harken.realtime.text import slug
from harken.realtime.wav import write_wav

log = logging.getLogger("harken")

MARGIN_S = 1.0
MAX_CLIP_S = 19.0  # from the onset; with the margin, as long as an example for `teach` may be
# A clip is cut when its event ends or reaches the limit, which is known a little later.
KEPT_S = MAX_CLIP_S + 15
MAX_QUEUED = 32
# Only files with such a name, one folder down, count against the cap and are ever deleted.
OWN_NAME = re.compile(r"\d{8}T\d{6}Z_[a-z0-9_-]+_[0-9a-f]{16}\.wav")


class Clips(AudioOutput):
    """Writes FOLDER/LABEL/TIME_SOURCE_ID.wav, and deletes the oldest to stay under the cap."""

    def __init__(self, folder: Path, max_bytes: int, rate: int) -> None:
        self._folder, self._max_bytes, self._rate = private_folder(folder), max_bytes, rate
        self._audio: defaultdict[str, deque[tuple[int, Floats]]] = defaultdict(deque)
        self._open: defaultdict[str, dict[str, Onset]] = defaultdict(dict)
        self._queue: Queue[tuple[Event, Floats] | None] = Queue(MAX_QUEUED)
        self._failing = False
        self._thread = threading.Thread(target=self._write_until_closed, name="clips", daemon=True)
        self._thread.start()

    def hear(self, source: str, samples: Floats, position: int) -> None:
        audio, start = self._audio[source], position - len(samples)
        audio.append((start, samples))
        for onset in list(self._open[source].values()):
            if start / self._rate > onset.onset_s + MAX_CLIP_S:
                self._cut(onset, onset.onset_s + MAX_CLIP_S)
        while audio[0][0] < start - KEPT_S * self._rate:
            audio.popleft()

    def send(self, message: Report) -> None:
        if isinstance(message, Onset):
            self._open[message.source][message.id] = message
        elif isinstance(message, Offset) and message.id in self._open[message.source]:
            self._cut(message, min(message.offset_s + MARGIN_S, message.onset_s + MAX_CLIP_S))

    def close(self) -> None:
        try:
            self._queue.put(None, timeout=1)
        except Full:
            return
        self._thread.join(2)

    def _cut(self, event: Event, end_s: float) -> None:
        del self._open[event.source][event.id]
        start, stop = round((event.onset_s - MARGIN_S) * self._rate), round(end_s * self._rate)
        parts = [
            part[max(start - at, 0) : max(stop - at, 0)] for at, part in self._audio[event.source]
        ]
        try:
            self._queue.put_nowait((event, np.concatenate(parts)))
        except Full:
            self._report("the disk is too slow")

    def _write_until_closed(self) -> None:
        found = (file for file in self._folder.glob("*/*.wav") if OWN_NAME.fullmatch(file.name))
        sizes = {file: file.stat().st_size for file in sorted(found, key=lambda file: file.name)}
        used = sum(sizes.values())
        while job := self._queue.get():
            event, samples = job
            stamp = re.sub(r"[-:]|\.\d+", "", event.time or "")
            file = self._folder / slug(event.label) / f"{stamp}_{slug(event.source)}_{event.id}.wav"
            size = 44 + 2 * len(samples)
            if size > self._max_bytes:
                self._report("a clip is larger than the cap")
                continue
            try:
                while used + size > self._max_bytes:
                    oldest = next(iter(sizes))
                    oldest.unlink(missing_ok=True)
                    used -= sizes.pop(oldest)
                private_folder(file.parent)
                with create_private(file) as out:
                    sizes[file], used = size, used + size
                    write_wav(out, samples, self._rate)
                self._failing = False
            except OSError as error:
                self._report(error.strerror)

    def _report(self, reason: str | None) -> None:
        if not self._failing:
            log.warning("%s: clips are not being saved: %s", self._folder, reason)
        self._failing = True
