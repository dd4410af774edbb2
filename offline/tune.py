"""`harken tune`: fitting both thresholds to labelled recordings, with the live decoder."""

import logging
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from msgspec.structs import replace
from tqdm import tqdm

from harken.engines.errors import HarkenError
from harken.engines.model import Model
from harken.engines.settings import ClassSettings, ModelInfo
from harken.offline.metrics import Span, fits, overlaps, segments
from harken.offline.model_writer import write_model
from harken.offline.recordings import WHOLE_FILE, Heard, Truth, hear, labelled, replay
from harken.realtime.audio_file import read_converted
from harken.realtime.decoder import logit, sigmoid
from harken.realtime.selection import Selection
from harken.realtime.text import label_key

log = logging.getLogger("harken")

# Shifts of the (utterance, frame) thresholds, in logits.
SHIFTS = np.array(list(product(np.arange(-3, 3.1, 0.5), np.arange(-1, 1.1, 0.5))))
# A caught sound is worth 1. These are the worth of exact boundaries and of a second got right.
EXACT_WORTH, SECOND_WORTH = 0.5, 0.1
# What a squared logit of movement must earn. It keeps a few examples from moving a class far.
RESTRAINT = 0.5

Recording = tuple[Heard, Truth]


class Tally(NamedTuple):
    wanted: int = 0
    caught: int = 0
    exact: int = 0
    false_alarms: int = 0
    seconds: int = 0  # those rightly covered, less those wrongly covered

    def worth(self, false_alarm_cost: float) -> float:
        gain = self.caught + EXACT_WORTH * self.exact + SECOND_WORTH * self.seconds
        return gain - false_alarm_cost * self.false_alarms


def tally(truth: Sequence[Span], found: Sequence[Span]) -> Tally:
    """One class in one recording. `found` is in order and has no overlaps."""
    if WHOLE_FILE in truth:
        return Tally(wanted=1, caught=int(bool(found)))
    onsets, offsets = [span[0] for span in found], [span[1] for span in found]
    caught = exact = 0
    right: set[Span] = set()
    for span in truth:
        near = found[bisect_left(offsets, span[0]) : bisect_right(onsets, span[1])]
        hits = [other for other in near if overlaps(span, other)]
        caught += bool(hits)
        exact += any(fits(span, other) for other in hits)
        right.update(hits)
    wanted, given = segments(truth), segments(found)
    return Tally(
        len(truth),
        caught,
        exact,
        len(found) - len(right),
        len(given & wanted) - len(given - wanted),
    )


def shifted(settings: ClassSettings, shift: Sequence[float]) -> ClassSettings:
    utterance, frame = (
        round(min(max(sigmoid(logit(threshold) + change), 1e-4), 1 - 1e-4), 4)
        for threshold, change in zip(
            (settings.utterance_threshold, settings.frame_threshold), shift, strict=True
        )
    )
    return replace(settings, utterance_threshold=utterance, frame_threshold=frame)


def tally_class(info: ModelInfo, row: int, recordings: Sequence[Recording]) -> list[Tally]:
    """A class's totals at each of `SHIFTS`."""
    label = info.classes[row].label
    selection = Selection([label])
    candidates = [
        replace(info, classes=(shifted(info.classes[row], shift),)) for shift in SHIFTS.tolist()
    ]
    totals = np.zeros((len(SHIFTS), len(Tally._fields)), int)
    for heard, truths in recordings:
        truth = truths.get(label_key(label), [])
        alone = heard._replace(cam=np.ascontiguousarray(heard.cam[:, row :: len(info.classes)]))
        peak, missed = sigmoid(float(alone.cam[:, 0].max())), tally(truth, [])
        for total, candidate in zip(totals, candidates, strict=True):
            if peak <= candidate.classes[0].utterance_threshold:
                total += missed
            else:
                total += tally(
                    truth, [(e.onset_s, e.offset_s) for e in replay(alone, candidate, selection)]
                )
    return [Tally(*total) for total in totals.tolist()]


def fit(
    info: ModelInfo, recordings: Sequence[Recording], false_alarm_cost: float
) -> tuple[ModelInfo, list[tuple[Tally, Tally]]]:
    """The tuned settings, and each class's totals before and after.

    The classes that have examples first move together; each then leaves that common shift only
    as far as its own examples pay for. A class with no example can only become stricter.
    """
    rows = tqdm(
        range(len(info.classes)), "tuning", unit="class", delay=1, leave=False, disable=None
    )
    tallies = [tally_class(info, row, recordings) for row in rows]
    worth = np.array([[total.worth(false_alarm_cost) for total in totals] for totals in tallies])
    known = np.array([totals[0].wanted > 0 for totals in tallies])
    distance = np.square(SHIFTS[:, None] - SHIFTS).sum(axis=2)
    unmoved = int(np.square(SHIFTS).sum(axis=1).argmin())
    common = int((worth[known].sum(axis=0) - RESTRAINT * distance[unmoved]).argmax())
    worth -= RESTRAINT * distance[np.where(known, common, unmoved)]
    worth[~known[:, None] & (SHIFTS < 0).any(axis=1)] = -np.inf
    best = worth.argmax(axis=1).tolist()
    classes = tuple(
        shifted(old, SHIFTS[i].tolist()) for old, i in zip(info.classes, best, strict=True)
    )
    return replace(info, classes=classes), [
        (t[unmoved], t[i]) for t, i in zip(tallies, best, strict=True)
    ]


def tune(
    model: Model, sources: Sequence[Path], out: Path, false_alarm_cost: float
) -> dict[str, tuple[Tally, Tally]]:
    info = model.info
    files = [recording for source in sources for recording in labelled(source, info.labels)]
    if not files:
        raise HarkenError(f"{sources[0]}: found no recordings")
    others = {label for _, truth in files for label in truth} - {
        "none",
        *map(label_key, info.labels),
    }
    if others:
        log.warning(
            "not classes of this model, so they count as negatives: %s", ", ".join(sorted(others))
        )
    recordings = [
        (hear(model, read_converted(file, info.features.sample_rate)), truth)
        for file, truth in tqdm(files, "listening", unit="file", delay=1, leave=False, disable=None)
    ]
    tuned, totals = fit(info, recordings, false_alarm_cost)
    write_model(onnx.load_from_string(model.content), tuned, out)
    return dict(zip(info.labels, totals, strict=True))
