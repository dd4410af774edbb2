"""What one class in one file adds to each figure."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from harken.offline.evaluation.matching import (
    Span,
    first_overlaps,
    length,
    matched,
    merged,
    segments,
)


class Counts(NamedTuple):
    """For events, one-second segments and the file's tag: those wanted, found, and both."""

    events_wanted: float = 0
    events_found: float = 0
    events_right: float = 0
    segments_wanted: float = 0
    segments_found: float = 0
    segments_right: float = 0
    tags_wanted: float = 0
    tags_found: float = 0
    tags_right: float = 0
    caught: float = 0  # wanted events that some detection overlaps
    false_alarms: float = 0  # detections that overlap no wanted event


def count(truth: Sequence[Span], found: Sequence[Span]) -> Counts:
    """Both are sorted."""
    wanted, given = segments(truth), segments(found)
    wanted_s, given_s = length(wanted), length(given)
    if not (truth and found):
        tags = bool(truth), bool(found)
        return Counts(len(truth), len(found), 0, wanted_s, given_s, 0, *tags, 0, 0, len(found))
    return Counts(
        *(len(truth), len(found), matched(truth, found)),
        *(wanted_s, given_s, wanted_s + given_s - length(merged(wanted + given))),
        *(1, 1, 1),
        caught=len(truth) - first_overlaps(truth, found).count(None),
        false_alarms=first_overlaps(found, truth).count(None),
    )


def segment_errors(classes: Iterable[tuple[Sequence[Span], Sequence[Span]]]) -> float:
    """A file's substitutions, deletions and insertions, from each class's truth and detections.

    In each second they add up to the larger of the classes missed and the classes wrongly found.
    """
    changes = []
    for truth, found in classes:
        wanted, given = segments(truth), segments(found)
        # missed = either - given, and wrongly found = either - wanted
        for runs, missed, wrong in (
            (merged(wanted + given), 1, 1),
            (given, -1, 0),
            (wanted, 0, -1),
        ):
            for start, stop in runs:
                changes += [(start, missed, wrong), (stop, -missed, -wrong)]
    errors = before = 0.0
    missed = wrong = 0
    for second, more_missed, more_wrong in sorted(changes):
        errors += (second - before) * max(missed, wrong)
        before, missed, wrong = second, missed + more_missed, wrong + more_wrong
    return errors
