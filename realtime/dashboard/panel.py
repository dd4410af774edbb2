"""The base of the widgets that draw the board."""

from rich.segment import Segment
from textual.strip import Strip
from textual.widget import Widget

from harken.realtime.dashboard.board import Board
from harken.realtime.dashboard.look import PLAIN

Lines = list[list[Segment]]


class Panel(Widget):
    """Draws all its lines at once, and repaints only when they have changed."""

    def __init__(self, board: Board) -> None:
        super().__init__()
        self.board = board
        self._lines: Lines = []

    def draw(self, width: int, height: int) -> Lines:
        raise NotImplementedError

    def redraw(self) -> None:
        lines = self.draw(*self.size) if self.size.area else []
        if lines != self._lines:
            self._lines = lines
            self.refresh()

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        segments = self._lines[y] if y < len(self._lines) else []
        return Strip(segments).adjust_cell_length(self.size.width, PLAIN)
