"""The one reader of label tables, as DCASE, spreadsheets and people save them."""

import csv
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from harken.engines.errors import HarkenError
from harken.realtime.text import label_key

COLUMNS = {
    "file": ("filename", "file", "file_name", "path"),
    "labels": ("event_label", "event_labels", "label", "labels"),
    "onset": ("onset", "onset_s", "start"),
    "offset": ("offset", "offset_s", "end"),
    "group": ("group",),
}
_COLUMN_OF = {name: column for column, names in COLUMNS.items() for name in names}
_BLANKS = ("", "nan", "na", "n/a")


class Row(NamedTuple):
    """A file with no labels is a negative; a row with no `span_s` labels its whole file."""

    file: str
    labels: tuple[str, ...]
    span_s: tuple[float, float] | None
    group: str
    line: int


def read_table(path: Path) -> list[Row]:
    rows = []
    for line, cells in _records(path):
        where = f"{path}, line {line}"
        if not cells.get("file"):
            raise HarkenError(f"{where}: the file name is missing")
        names = cells.get("labels", "")
        labels = (
            ()
            if names.casefold() in _BLANKS
            else tuple(filter(None, map(label_key, names.split(","))))
        )
        times = cells.get("onset", ""), cells.get("offset", "")
        span_s = None
        if any(time.casefold() not in _BLANKS for time in times):
            span_s = _seconds(times[0], where), _seconds(times[1], where)
            if span_s[1] < span_s[0]:
                raise HarkenError(f"{where}: the offset {times[1]} is before the onset {times[0]}")
        file = cells["file"].replace("\\", "/")
        rows.append(Row(file, labels, span_s, cells.get("group") or file, line))
    return rows


def _records(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row under the header that is not empty, with its line number."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
        start, delimiter, header = _find_header(lines, path)
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            line = start + reader.line_num
            if any(cells[len(header) :]):
                raise HarkenError(f"{path}, line {line}: more cells than the header has columns")
            if any(cells) and _columns(cells) != header:
                yield line, dict(zip(header, cells, strict=False))
    except (UnicodeError, csv.Error) as error:
        raise HarkenError(
            f"{path}: not a table in UTF-8 ({error}); save it as CSV UTF-8"
        ) from error


def _find_header(lines: list[str], path: Path) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:50], 1):
        for delimiter in "\t,;|":
            header = _columns(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
            if {"file", "labels"} <= set(header):
                if twice := [column for column in COLUMNS if header.count(column) > 1]:
                    raise HarkenError(f"{path}, line {number}: two columns give the {twice[0]}")
                return number, delimiter, header
    raise HarkenError(f"{path}: found no header with the columns filename and event_label")


def _columns(cells: list[str]) -> list[str]:
    return [_COLUMN_OF.get(label_key(re.sub(r"\(s\)|-", " ", cell)), "") for cell in cells]


def _seconds(text: str, where: str) -> float:
    try:
        seconds = float(text.replace(",", "."))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise HarkenError(f"{where}: expected a time in seconds, such as 12.5, not {text!r}")
    return seconds
