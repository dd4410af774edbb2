"""The one reader of label tables, as DCASE, Audacity, spreadsheets and people save them."""

import csv
import io
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from harken.engines.errors import HarkenError
from harken.realtime.text import label_key
from harken.realtime.text_files import read_text

COLUMNS = {
    "file": ("filename", "file", "file_name", "path"),
    "label": ("event_label", "label", "class"),
    "labels": ("event_labels", "labels"),  # separated by commas
    "onset": ("onset", "onset_s", "start", "start_time"),
    "offset": ("offset", "offset_s", "end", "end_time"),
    "duration": ("duration", "duration_s"),
    "group": ("group",),
    "fold": ("fold",),
}
# TAU's and ESC-50's names. They count only in a table that has no other for the column.
SPARE_COLUMNS = {"scene_label": "label", "category": "label", "src_file": "group"}
# The columns of a table with no header, by which of its cells are numbers.
LAYOUTS = {
    "tnnt": ["file", "onset", "offset", "label"],
    "ntnnt": ["", "file", "onset", "offset", "label"],
    "nnt": ["onset", "offset", "label"],  # Audacity's, for the recording of the same name
    "tt": ["file", "labels"],
}
DELIMITERS = "\t;,|"
HEADER_LINES = 50
_COLUMN_OF = {name: column for column, names in COLUMNS.items() for name in names}
_FILE_NAME = re.compile(r"\.\w+$")
_BLANKS = ("", "nan", "na", "n/a")


class Row(NamedTuple):
    """A file with no labels is a negative; a row with no `span_s` labels its whole file."""

    file: str
    labels: tuple[str, ...]
    span_s: tuple[float, float] | None
    group: str
    line: int
    decided_s: float | None = None
    fold: str = ""


def read_table(path: Path) -> list[Row]:
    """Labels come as the table spells them; compare them by `label_key`."""
    rows = []
    for line, cells in _records(path, {"label", "labels"}):
        names = cells["labels"].split(",") if "labels" in cells else [cells.get("label", "")]
        labels = tuple(name.strip() for name in names if name.strip().casefold() not in _BLANKS)
        onset, offset = cells.get("onset", ""), cells.get("offset", "")
        span_s = None
        if onset.casefold() not in _BLANKS or offset.casefold() not in _BLANKS:
            start = _seconds(onset, path, line)
            if "offset" not in cells and "duration" in cells:
                span_s = start, start + _seconds(cells["duration"], path, line)
            else:
                span_s = start, _seconds(offset, path, line)
            if span_s[1] < start:
                raise HarkenError(
                    f"{path}, line {line}: the offset {offset} is before the onset {onset}"
                )
            if not labels:
                raise HarkenError(f"{path}, line {line}: it has times, but no label")
        group = cells.get("group") or cells["file"]
        rows.append(Row(cells["file"], labels, span_s, group, line, fold=cells.get("fold", "")))
    # DCASE 2017's weak labels give each clip's place in its video, which its name repeats.
    if all(row.span_s and "_{:.3f}_{:.3f}.".format(*row.span_s) in row.file for row in rows):
        return [row._replace(span_s=None) for row in rows]
    return rows


def read_names(path: Path) -> list[Row]:
    """A table's files, whatever else it holds."""
    return [Row(cells["file"], (), None, "", line) for line, cells in _records(path, {"file"})]


def read_durations(path: Path) -> dict[str, float]:
    records = _records(path, {"duration"})
    return {
        cells["file"]: _seconds(cells.get("duration", ""), path, line) for line, cells in records
    }


def _records(path: Path, wanted: set[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row that is not empty, with its line number. The header needs one of `wanted`."""
    try:
        lines = list(io.StringIO(read_text(path)))
        start, delimiter, header = _find_header(lines, wanted, path)
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            cells, line = [cell.strip() for cell in cells], start + reader.line_num
            # Audacity puts a label's frequency range on a line of its own, after a backslash.
            if not any(cells) or cells[0] == "\\":
                continue
            if start and lines[line - 1] == lines[start - 1]:  # tables joined end to end
                continue
            if any(cells[len(header) :]):
                raise HarkenError(f"{path}, line {line}: more cells than the table has columns")
            if len(cells) == 1 and not _FILE_NAME.search(cells[0]):
                raise HarkenError(
                    f"{path}, line {line}: {cells[0][:40]!r} is not a row of the table"
                )
            record = dict(zip(header, cells, strict=False))
            record["file"] = record.get("file", "" if "file" in header else path.stem).replace(
                "\\", "/"
            )
            if not record["file"]:
                raise HarkenError(f"{path}, line {line}: the file name is missing")
            yield line, record
    except csv.Error as error:
        raise HarkenError(f"{path}: not a table ({error}); save it as CSV UTF-8") from error


def _find_header(lines: list[str], wanted: set[str], path: Path) -> tuple[int, str, list[str]]:
    """How many lines precede the data, the delimiter, and each column's meaning."""
    splits = [
        (number, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
        for number, line in enumerate(lines[:HEADER_LINES], 1)
        for delimiter in DELIMITERS
    ]
    for number, delimiter, cells in splits:
        header = _columns(cells)
        if wanted & set(header) and {"file", "onset"} & set(header):
            if twice := [column for column in COLUMNS if header.count(column) > 1]:
                raise HarkenError(f"{path}, line {number}: two columns give the {twice[0]}")
            return number, delimiter, header
    for shape, header in LAYOUTS.items() if "label" in wanted else ():
        for _, delimiter, cells in splits:
            kinds = "".join(
                "t" if math.isnan(_number(cell)) else "n" for cell in cells if cell.strip()
            )
            if kinds == shape and (shape != "tt" or _FILE_NAME.search(cells[0])):
                return 0, delimiter, header
    if not any(line.strip() for line in lines):
        return 0, "\t", []
    name = COLUMNS[min(wanted)][0]
    raise HarkenError(f"{path}: expected a header with the columns filename and {name}")


def _columns(cells: list[str]) -> list[str]:
    names = [label_key(re.sub(r"\(s\)|-", " ", cell)) for cell in cells]
    header = [_COLUMN_OF.get(name, "") for name in names]
    for name, column in SPARE_COLUMNS.items():
        if name in names and not {column, column + "s"} & set(header):
            header[names.index(name)] = column
    return header


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def _seconds(text: str, path: Path, line: int) -> float:
    if not 0 <= (seconds := _number(text)) < 1e9:
        raise HarkenError(
            f"{path}, line {line}: expected a time in seconds, such as 12.5, not {text!r}"
        )
    return seconds
