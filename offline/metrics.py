"""Counting how well detections match a reference."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from harken.engines.protocol import Floats

Span = tuple[float, float]  # onset and offset, in seconds

COLLAR_S, OFFSET_SHARE = 0.2, 0.2


def average_precision(truth: NDArray[np.bool_], scores: Floats) -> float:
    hits = truth[np.argsort(-scores)]
    return float((np.cumsum(hits) / np.arange(1, len(hits) + 1))[hits].mean())


def fits(truth: Span, found: Span) -> bool:
    """DCASE's rule: the onset within 200 ms, the offset within 200 ms or 20% of the event."""
    slack_s = max(COLLAR_S, OFFSET_SHARE * (truth[1] - truth[0]))
    return abs(truth[0] - found[0]) <= COLLAR_S and abs(truth[1] - found[1]) <= slack_s


def overlaps(truth: Span, found: Span) -> bool:
    return found[0] < truth[1] and found[1] > truth[0]


def segments(spans: Sequence[Span]) -> set[int]:
    """The whole seconds that the spans touch."""
    return {second for onset, offset in spans for second in range(int(onset), math.ceil(offset))}
