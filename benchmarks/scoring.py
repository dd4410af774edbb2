"""The DESED baseline's F1 scores by harken and by sed_eval, and `harken evaluate` at scale."""

import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import sed_eval

from benchmarks.material import DATA
from harken.offline.data.tables import read_table
from harken.offline.evaluation.figures import Figures
from harken.offline.evaluation.trial import pair
from tests.support import run


def desed(_: Path) -> str:
    """Both start from the same rows in memory."""
    folder = DATA / "dcase" / "2018-task4"
    sides = [read_table(folder / name) for name in ("validation.tsv", "baseline_predictions.csv")]
    began = time.perf_counter()
    summary = Figures(pair(*sides, {}, "baseline")).summary(0)
    ours, began = time.perf_counter() - began, time.perf_counter()
    events = defaultdict(lambda: ([], []))
    for side, rows in enumerate(sides):
        for row in (row for row in rows if row.span_s):
            times = dict(zip(("onset", "offset"), row.span_s, strict=True))
            events[row.file][side].append({"event_label": row.labels[0], **times})
    labels = list(summary["event_f1"]["classes"])
    peers = {
        "event_f1": sed_eval.sound_event.EventBasedMetrics(
            labels, t_collar=0.2, percentage_of_length=0.2
        ),
        "segment_f1": sed_eval.sound_event.SegmentBasedMetrics(labels, time_resolution=1.0),
    }
    for name, peer in peers.items():
        for reference, estimate in events.values():
            peer.evaluate(reference, estimate)
        assert (
            abs(peer.results_overall_metrics()["f_measure"]["f_measure"] - summary[name]["micro"])
            < 1e-5
        )
    theirs = time.perf_counter() - began
    return f"{ours:.3f} s; sed_eval {theirs:.2f} s ({theirs / ours:.0f}x)"


def many_events(folder: Path) -> str:
    rng, results = np.random.default_rng(0), []
    for events, files in ((10_000, 1000), (100_000, 10_000), (100_000, 1)):
        for name in ("reference", "estimate"):
            onsets = np.arange(events) // files + rng.uniform(0, 0.3, events)
            rows = (
                f"{i % files}.wav\t{at:.2f}\t{at + 0.6:.2f}\tc{rng.integers(10)}\n"
                for i, at in enumerate(onsets)
            )
            (folder / name).write_text("".join(rows))
        began = time.perf_counter()
        run("evaluate", folder / "reference", folder / "estimate").check_returncode()
        results.append(f"{events} in {files} files: {time.perf_counter() - began:.1f} s")
    return "; ".join(results)


CASES = desed, many_events
