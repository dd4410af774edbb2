"""Sources that can wait for the listener: a file played in real time, and standard input."""

import os
import sys
import time
from collections.abc import Generator, Iterable, Iterator

import numpy as np

from harken.realtime.sources.base import Chunk, Source

STDIN_RATE = 16000


def paced(chunks: Iterable[Chunk], start: float) -> Iterator[Chunk]:
    """Hold each chunk until it would have been heard, had the audio begun at monotonic `start`."""
    for chunk in chunks:
        start += len(chunk.samples) / chunk.rate
        if (wait := start - time.monotonic()) > 0:
            time.sleep(wait)
        yield chunk


class FileSource(Source):
    live = False

    def __init__(self, name: str, path: str, loop: bool = False) -> None:
        super().__init__(name)
        self._path, self._loop = path, loop

    def chunks(self) -> Generator[Chunk, None, None]:
        from harken.realtime.audio_file import read_blocks

        while True:
            blocks = read_blocks(self._path, block_s=0.16)
            yield from paced((Chunk(*block) for block in blocks), time.monotonic())
            if not self._loop:
                return


class StandardInput(Source):
    """16 kHz mono, signed 16-bit little-endian, taken as fast as it comes."""

    live = False

    def chunks(self) -> Generator[Chunk, None, None]:
        odd = b""
        while received := os.read(sys.stdin.fileno(), 1 << 16):
            block = odd + received
            odd = block[len(block) & ~1 :]
            yield Chunk(np.frombuffer(block, "<i2", len(block) // 2), STDIN_RATE)
