"""The dev clips as soundscapes, in folds that share no group. As a command it writes them out."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.material import SCORER, UNSAFE, dev_clips, read, rooms
from harken.offline.data.soundscapes import Soundscape, balanced, folds, mix, write

FOLDS = 4


def fold(number: int) -> tuple[Iterator[Soundscape], Iterator[Soundscape]]:
    """Household sounds, and other sounds as densely as in homebench's distractors."""
    rng, clips = np.random.default_rng(number), folds(dev_clips(), FOLDS)[number]
    wanted = [clip for clip in clips if clip.label in SCORER["HOUSEHOLD"]]
    others = [clip for clip in clips if clip.label not in {*SCORER["HOUSEHOLD"], *UNSAFE}]
    return (
        mix(balanced(wanted, 8, rng), read, rooms(), rng),
        mix(
            balanced(others, 4, rng), read, rooms(), np.random.default_rng([number, 1]), per_file=5
        ),
    )


if __name__ == "__main__":
    every = (scape for number in range(FOLDS) for part in fold(number) for scape in part)
    print(write(every, Path(sys.argv[1])))
