"""Files as each released format wrote them. Add to `stored/`; never regenerate what is there."""

import shutil

import numpy as np

import harken
from harken.realtime.history import query
from tests.support import RATE, ROOT

STORED = ROOT / "tests" / "stored"


def test_model_format_1():
    """A tiny model that was trained on a high and a low tone."""
    tone = np.pad(0.3 * np.sin(2 * np.pi * 2800 * np.arange(RATE) / RATE), RATE)
    detector = harken.Detector(STORED / "model-1.onnx")
    _, offset = (
        detector.push(tone + np.random.default_rng(0).normal(0, 0.003, 3 * RATE)) + detector.flush()
    )
    assert (offset.label, round(offset.onset_s), round(offset.offset_s)) == ("high", 1, 2)


def test_history_schema_1(tmp_path):
    (event,) = query.events(
        shutil.copy(STORED / "history-1.sqlite", tmp_path / "history"), query.Filter()
    )
    assert event[:6] == (1798895111240, "hall", "dog_bark", 0.9, 2, "closed")
