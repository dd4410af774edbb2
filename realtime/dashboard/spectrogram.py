"""The scrolling spectrogram: two bands to a character, one CAM column wide."""

from functools import cache
from itertools import groupby

import numpy as np
from rich.segment import Segment
from rich.style import Style

from harken.realtime.dashboard import look
from harken.realtime.dashboard.panel import Lines, Panel
from harken.realtime.messages import FRAME_BANDS, FRAME_DB_OFFSET

COLOURS = (
    look.BACKGROUND,
    "#1b1840",
    "#3b1a6b",
    "#651f80",
    "#922b80",
    "#c03a76",
    "#e8555f",
    "#fa835f",
    "#feb77e",
    "#fcf0b2",
)
RANGE_DB = 60
# The scale follows the loudest sound on screen in steps, and never blows up a quiet room.
SCALE_STEP_DB, QUIETEST_TOP_DB = 6, FRAME_DB_OFFSET - 10


@cache
def _run(code: int, length: int) -> Segment:
    upper, lower = divmod(code, len(COLOURS))
    return Segment("▀" * length, Style(color=COLOURS[upper], bgcolor=COLOURS[lower]))


class Spectrogram(Panel):
    def draw(self, width: int, height: int) -> Lines:
        source, columns = self.board.source, width - look.LEFT - look.RIGHT
        if source is None or source.frame is None or not source.spectrum or columns < 1:
            return []
        recent = list(source.spectrum)[-columns:]
        decibels = np.frombuffer(b"".join(recent), np.uint8).reshape(-1, FRAME_BANDS).T.astype(int)
        bands = np.arange(2 * height) * FRAME_BANDS // (2 * height)
        top = max(decibels.max() // SCALE_STEP_DB * SCALE_STEP_DB, QUIETEST_TOP_DB)
        pixels = np.maximum.reduceat(decibels, bands)[::-1]
        shades = ((pixels - top + RANGE_DB) * len(COLOURS) // RANGE_DB).clip(0, len(COLOURS) - 1)
        axis = {0: "high", height - 1: "low"}
        lines = [
            [
                look.cell(
                    f"{axis.get(y, ''):>{look.LEFT - 1}}",
                    look.LEFT + columns - len(recent),
                    look.DIM,
                ),
                *(_run(code, len(list(run))) for code, run in groupby(codes)),
            ]
            for y, codes in enumerate((shades[::2] * len(COLOURS) + shades[1::2]).tolist())
        ]
        lines[0].append(Segment(f" ◂ last {columns * source.frame.column_s:.0f} s", look.DIM))
        lines[-1].append(Segment(" score ┃threshold", look.DIM))
        return lines
