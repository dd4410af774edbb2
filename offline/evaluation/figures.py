"""Every figure of a trial, with intervals from resampling its files."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from tqdm import trange

from harken.offline.evaluation.counts import Counts, count, segment_errors
from harken.offline.evaluation.matching import Ranking, first_overlaps, merged
from harken.offline.evaluation.psds import SCENARIOS, Array, Psds
from harken.offline.evaluation.trial import Trial

log = logging.getLogger("harken")

# A figure's name, and its values: the micro and macro averages, then each class's, or one alone.
Figure = tuple[str, Array | float]


class Figures:
    """A figure that the trial lacks the data for is left out."""

    def __init__(self, trial: Trial) -> None:
        self.trial, files = trial, trial.files
        self.counts = np.zeros((len(files), len(trial.labels), len(Counts._fields)))
        self.errors = np.zeros(len(files))
        delays = []
        for i, file in enumerate(files):
            sides = {
                row: (file.truth.get(row, []), file.found.get(row, []))
                for row in {*file.truth, *file.found}
            }
            self.errors[i] = segment_errors(sides.values())
            for row, (truth, found) in sides.items():
                self.counts[i, row] = count(truth, found)
            for row, decided_s in file.decided_s.items():
                truth, found = sides[row]
                firsts = zip(truth, first_overlaps(truth, found), strict=True)
                delays += [
                    (max(decided_s[j] - span[0], 0), i, row) for span, j in firsts if j is not None
                ]
        self._delays = np.array(sorted(delays)).reshape(-1, 3)
        self._durations_s = np.array([file.duration_s or math.nan for file in files])
        self._rankings, self.psds = [], None
        if all(file.frames for file in files) and trial.wanted:
            scores, tagged = (
                np.array([file.tag_scores for file in files]),
                Counts(*self.counts.T).tags_wanted,
            )
            self._rankings = [
                Ranking(np.asarray(tagged)[row] > 0, scores[:, row]) for row in range(trial.wanted)
            ]
            self.psds = self._psds() if trial.timed else None

    def summary(self, resamples: int) -> dict[str, Any]:
        """Each figure, with `interval` holding the middle 95% over the resamples."""
        files, rng = len(self.trial.files), np.random.default_rng(0)
        drawn = defaultdict(list)
        for _ in trange(
            resamples * (files > 1), desc="resampling", delay=1, leave=False, disable=None
        ):
            weights = np.bincount(rng.integers(files, size=files), minlength=files).astype(float)
            for name, values in self._figures(weights):
                drawn[name].append(values)
        summary: dict[str, Any] = {"files": files}
        for name, values in self._figures(np.ones(files)):
            summary[name] = self._name(list(map(_plain, np.atleast_1d(values))))
            if drawn[name]:
                columns = np.array(drawn[name]).reshape(len(drawn[name]), -1).T
                summary[name]["interval"] = self._name(list(map(_interval, columns)))
        return summary

    def _name(self, values: list[Any]) -> dict[str, Any]:
        if len(values) == 1:
            return {"value": values[0]}
        classes = dict(zip(self.trial.labels, values[2:], strict=False))
        return {"micro": values[0], "macro": values[1], "classes": classes}

    def _figures(self, weights: Array) -> Iterator[Figure]:
        trial = self.trial
        by_class = np.tensordot(weights, self.counts, 1)
        # Each field: the total over classes, then each class's.
        c: Any = Counts(*np.r_[by_class.sum(axis=0, keepdims=True), by_class].T)
        present = c.tags_wanted[1:] > 0

        def ratio(above: Array, below: Array | float) -> Array:
            with np.errstate(all="ignore"):
                values = np.where(below > 0, above / below, np.nan)
            known = values[1:][present & ~np.isnan(values[1:])]
            return np.insert(values, 1, known.mean() if len(known) else np.nan)

        if trial.timed:
            yield "event_f1", ratio(2 * c.events_right, c.events_wanted + c.events_found)
            yield "segment_f1", ratio(2 * c.segments_right, c.segments_wanted + c.segments_found)
            errors = c.segments_wanted + c.segments_found - 2 * c.segments_right
            errors[0] = (
                weights @ self.errors
            )  # across classes, a miss and an insertion are one substitution
            yield "segment_error_rate", ratio(errors, c.segments_wanted)
        yield "tagging_f1", ratio(2 * c.tags_right, c.tags_wanted + c.tags_found)
        if self._rankings:
            precisions = np.array(
                [ranking.average_precision(weights) for ranking in self._rankings]
            )
            mean = np.nanmean(precisions) if present.any() else np.nan
            yield "tagging_map", np.r_[np.nan, mean, precisions]
        if trial.timed:
            yield "caught", ratio(c.caught, c.events_wanted)
            if not np.isnan(self._durations_s).any():
                yield (
                    "false_alarms_per_hour",
                    ratio(3600 * c.false_alarms, weights @ self._durations_s),
                )
            if len(self._delays):
                delay_s, _, row = np.repeat(
                    self._delays, weights[self._delays[:, 1].astype(int)].astype(int), 0
                ).T
                medians = [
                    _median(delay_s),
                    *(_median(delay_s[row == i]) for i in range(trial.wanted)),
                ]
                medians += [np.nan] * (len(trial.labels) - trial.wanted)
                yield "median_delay_s", ratio(np.array(medians), 1)
        if self.psds:
            yield from ((name, self.psds.score(name, weights)) for name in SCENARIOS)

    def _psds(self) -> Psds:
        files = self.trial.files
        truths = [
            [merged(file.truth.get(row, [])) for row in range(self.trial.wanted)] for file in files
        ]
        joined = sum(
            sum(map(len, file.truth.values())) - sum(map(len, truth))
            for file, truth in zip(files, truths, strict=True)
        )
        if joined:
            log.warning(
                "for PSDS, %d events were merged into overlapping ones of their class", joined
            )
        return Psds([file.frames for file in files if file.frames], truths, self._durations_s)


def _median(ordered: Array) -> float:
    return (
        float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
        if len(ordered)
        else math.nan
    )


def _plain(value: float) -> float | None:
    return None if math.isnan(value) else round(float(value), 6)


def _interval(values: Array) -> list[float | None] | None:
    known = values[~np.isnan(values)]
    return list(map(_plain, np.percentile(known, [2.5, 97.5]))) if len(known) else None
