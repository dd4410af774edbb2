"""All sources at a glance."""

from rich.segment import Segment

from harken.realtime.dashboard import look
from harken.realtime.dashboard.panel import Lines, Panel


class Overview(Panel):
    def draw(self, width: int, height: int) -> Lines:
        board, name_width = self.board, max(width // 4, 12)
        heading = f"   {'source':<{name_width}}{'state':<11}{'level':<21}{'lag':<8}now"
        lines = [[Segment(heading, look.DIM)]]
        keys = list(board.sources)
        first = max(keys.index(board.selected) + 2 - height, 0) if board.selected else 0
        for key in keys[first : first + height - 1]:
            source = board.sources[key]
            state, status = board.state(source), source.status
            trouble = status.detail if status and state != "gone" else None
            scene = board.scene(source)
            now = (f"({scene}) " if scene else "") + ", ".join(board.sounding(source).values())
            lines.append(
                [
                    Segment(" ▸ " if key == board.selected else "   ", look.HOT),
                    look.cell(source.name, name_width - 1),
                    look.cell(f" {state}", 12, look.STATES[state]),
                    *look.meter(board.level_dbfs(source), 19),
                    look.cell(f"  {1000 * status.lag_s:.0f} ms" if status else "", 10, look.DIM),
                    look.cell(
                        trouble or now,
                        width,
                        look.BAD if trouble else look.HOT,
                    ),
                ]
            )
        return lines
