"""The output formats of `harken detect`."""

import csv
import sys

from harken.engines.errors import HarkenError
from harken.realtime.files import Result
from harken.realtime.messages import Offset, Onset, Status, encode
from harken.realtime.text import for_spreadsheet, for_terminal


class JsonLines:
    """Lines wait while an event is open, so that an interrupted run never leaves one open."""

    def __init__(self) -> None:
        self._lines: list[bytes] = []
        self._open = 0

    def show(self, result: Result) -> None:
        if isinstance(result, HarkenError):
            return
        self._lines.append(encode(result))
        self._open += isinstance(result, Onset) - isinstance(result, Offset)
        if not self._open:
            print(b"\n".join(self._lines).decode())
            self._lines.clear()


class Tables:
    """Each file's events in order of onset, once it has ended or failed."""

    def __init__(self, form: str) -> None:
        self._form = form
        self._events: list[Offset] = []
        if form == "tsv":
            print("filename\tonset\toffset\tevent_label")

    def show(self, result: Result) -> None:
        events = self._events
        if isinstance(result, Offset):
            events.append(result)
        elif isinstance(result, Status) or (isinstance(result, HarkenError) and events):
            source = result.source if isinstance(result, Status) else events[0].source
            _print_file(source, sorted(events, key=lambda event: event.onset_s), self._form)
            events.clear()


def _print_file(source: str, events: list[Offset], form: str) -> None:
    if form == "table":
        print(for_terminal(source) + ("" if events else ": no events"))
        for event in events:
            label = for_terminal(event.label)
            print(
                f"  {event.onset_s:9.2f} to {event.offset_s:9.2f} s  {label:<16} {event.score:.2f}"
            )
    elif form == "audacity":
        for event in events:
            print(f"{event.onset_s:.6f}\t{event.offset_s:.6f}\t{for_terminal(event.label)}")
    else:
        # A leading ./ keeps a path a path, where an apostrophe would not.
        name = source if for_spreadsheet(source) == source else f"./{source}"
        rows = [
            (name, f"{e.onset_s:.3f}", f"{e.offset_s:.3f}", for_spreadsheet(e.label))
            for e in events
        ]
        csv.writer(sys.stdout, delimiter="\t", lineterminator="\n").writerows(
            rows or [(name, "", "", "")]
        )
