"""`harken detect`."""

import csv
import logging
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from harken.cli.options import MODEL_OPTIONS, Commands, add_command, add_model_options, given
from harken.engines.errors import HarkenError
from harken.realtime.text import for_spreadsheet, for_terminal

if TYPE_CHECKING:
    from harken.realtime.files import Result
    from harken.realtime.messages import Offset

log = logging.getLogger("harken")


def register(commands: Commands) -> None:
    parser = add_command(commands, detect, "recordings/ --format tsv")
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="audio or video files, and folders of them"
    )
    parser.add_argument("--format", choices=("table", "jsonl", "tsv", "audacity"), default="table")
    add_model_options(parser, "how many cores to use (default: all for many files, one for one)")


def detect(options: Namespace) -> int:
    """Find the events in files and folders, as fast as possible."""
    from harken.realtime.detector import Detector
    from harken.realtime.files import expand, scan_files
    from harken.realtime.messages import Offset, Status, encode

    files, errors = expand(options.paths)
    if options.format == "audacity" and len(files) > 1:
        raise HarkenError(
            "Audacity labels describe one recording; give one file, or use --format tsv"
        )
    settings = given(options, *MODEL_OPTIONS)
    detector = Detector(**settings)
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = (options.threads or usable or 1) if detector.engine == "onnxruntime" else 1
    settings["threads"] = 1
    results = scan_files(detector, partial(Detector, **settings), files, cores)
    for error in errors:
        log.error("%s", error)
    if options.format == "tsv":
        print("filename\tonset\toffset\tevent_label")
    events: list[Offset] = []
    for result in _with_progress(results, len(files)):
        if options.format == "jsonl" and not isinstance(result, HarkenError):
            print(encode(result).decode())
        elif isinstance(result, Offset):
            events.append(result)
        elif isinstance(result, Status) or (isinstance(result, HarkenError) and events):
            source = result.source if isinstance(result, Status) else events[0].source
            _print_file(source, sorted(events, key=lambda event: event.onset_s), options.format)
            events.clear()
        if isinstance(result, HarkenError):
            errors.append(result)
            log.error("%s", for_terminal(str(result)))
    return 1 if errors else 0


def _with_progress(results: "Iterator[Result]", files: int) -> "Iterator[Result]":
    """A bar for many files, unless the results already scroll past on the terminal."""
    if files < 2 or sys.stdout.isatty() or not sys.stderr.isatty():
        yield from results
        return
    from tqdm import tqdm

    with tqdm(total=files, unit="file", delay=1, leave=False) as bar:
        for result in results:
            bar.update(isinstance(result, HarkenError) or result.type == "status")
            yield result


def _print_file(source: str, events: "list[Offset]", form: str) -> None:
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
