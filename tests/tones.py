"""Tiny data sets of tones in noise, and recipes that learn them in seconds."""

import numpy as np
import soundfile

from tests.support import RATE, ROOT

PITCHES = {"high": 2800, "low": 400}


def clip(events, seconds=2.0, rate=RATE, seed=0):
    """`events` are (hz, onset_s, offset_s)."""
    time = np.arange(round(seconds * rate)) / rate
    audio = np.random.default_rng(seed).normal(0, 0.003, len(time))
    for hz, onset_s, offset_s in events:
        audio += 0.2 * np.sin(2 * np.pi * hz * time) * (onset_s <= time) * (time < offset_s)
    return audio


def write_clips(folder, names, pitches, rate=RATE, seconds=2.0):
    """Each file gets a tone of 0.6 s, with the labels in turn. Returns the events."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, events = np.random.default_rng(len(names)), []
    for number, name in enumerate(names):
        label = list(pitches)[number % len(pitches)]
        onset_s = round(rng.uniform(0.1, seconds - 0.7), 3)
        events.append((name, onset_s, round(onset_s + 0.6, 3), label))
        audio = clip([(pitches[label], *events[-1][1:3])], seconds, rate, number)
        soundfile.write(folder / name, audio, rate)
    return events


def write_table(file, rows, header=None):
    file.parent.mkdir(parents=True, exist_ok=True)
    lines = ["\t".join(map(str, row)) for row in ([header] if header else []) + rows]
    file.write_text("\n".join(lines) + "\n")


def smaller(recipe, folder, changes):
    """A recipe of the repository's, with some keys changed."""
    file = folder / recipe
    file.write_text(f'extends = "{(ROOT / "recipes" / recipe).as_posix()}"\n{changes}')
    return file
