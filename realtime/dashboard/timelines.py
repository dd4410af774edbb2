"""A line per class: its CAM under the spectrogram, and its score against its threshold."""

import re

import numpy as np
from rich.segment import Segment
from rich.style import Style

from harken.realtime.dashboard import look
from harken.realtime.dashboard.panel import Lines, Panel

HEIGHTS = np.array(list("·▁▂▃▄▅▆▇█"))
NOTICED_PERCENT = 15


class Timelines(Panel):
    def draw(self, width: int, height: int) -> Lines:
        source, columns = self.board.source, width - look.LEFT - look.RIGHT
        if source is None or source.frame is None or not source.cam or columns < 1:
            return []
        frame = source.frame
        # A column describes the audio of `delay_s` ago, so it is drawn that far to the left.
        late = min(round(frame.delay_s / frame.column_s), columns - 1)
        cam = np.array(list(source.cam)[late - columns :]).T
        sounding = set(self.board.sounding(source).values())
        rows = [row for row, label in enumerate(frame.labels) if self.board.passes(label)]
        if not rows:
            return [[Segment(" no class passes the filter", look.DIM)]]
        hidden = len(rows) - height + 1 if len(rows) > height else 0
        if hidden:
            peaks = cam.max(axis=1) // NOTICED_PERCENT
            rows = sorted(
                sorted(rows, key=lambda r: (frame.labels[r] not in sounding, -peaks[r]))[:-hidden]
            )
        lines = []
        for row in rows:
            label, score = frame.labels[row], frame.scores[row]
            active, seen = label in sounding, cam[row].max() >= NOTICED_PERCENT
            style = look.HOT if active else look.COOL
            track = "".join(HEIGHTS[(cam[row] * 8 + 50) // 100].tolist()).rjust(columns - late, "·")
            lines.append(
                [
                    look.cell(
                        f" {label}",
                        look.LEFT,
                        look.HOT if active else look.PLAIN if seen else look.DIM,
                    ),
                    *_coloured(track, style),
                    Segment(" " * late + f" {score:.2f} ", look.HOT if active else look.DIM),
                    *look.bar(score, look.RIGHT - 7, style, frame.thresholds[row]),
                ]
            )
        if hidden:
            lines.append([Segment(f" and {hidden} quieter classes", look.DIM)])
        return lines


def _coloured(track: str, style: Style) -> list[Segment]:
    parts = re.split("(·+)", track)
    return [Segment(part, look.FAINT if part[0] == "·" else style) for part in parts if part]
