"""Detection on files, as fast as they can be read."""

import os
import signal
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from harken.engines.errors import HarkenError
from harken.realtime.audio_file import audio_files, read_converted
from harken.realtime.detector import Detector
from harken.realtime.messages import Event, Status
from harken.realtime.stream import dbfs, new_id
from harken.realtime.text import printable_path

Result = Event | Status | HarkenError

# A worker process takes about as long to start as this much compressed audio takes to scan.
BYTES_PER_WORKER = 1_000_000
_worker_detector: Detector


def scan_file(detector: Detector, path: str, run: str) -> Iterator[Result]:
    """A file's events, then its `ended` status, or the error that stopped it."""
    rate, source = detector.info.features.sample_rate, printable_path(path)
    detector.restart(source, rate)
    count, energy = 0, 0.0
    try:
        for samples in read_converted(path, rate):
            count += len(samples)
            energy += float(np.dot(samples, samples))
            yield from detector.push(samples)
    except HarkenError as error:
        yield from detector.flush()
        yield error
        return
    yield from detector.flush()
    level = dbfs(energy / max(count, 1))
    position_s = round(count / rate, 3)
    yield Status(
        seq=0,
        source=source,
        run=run,
        engine=detector.engine,
        state="ended",
        position_s=position_s,
        level_dbfs=level,
    )


def expand(paths: Iterable[str]) -> tuple[list[str], list[HarkenError]]:
    """Files as they are and folders' audio files, each once."""
    files, errors = [], []
    for path in paths:
        try:
            found = list(map(str, audio_files(Path(path)))) if os.path.isdir(path) else [path]
            if not found:
                raise HarkenError(f"{path}: the folder holds no audio files")
            files += found
        except HarkenError as error:
            errors.append(error)
    return list(dict.fromkeys(files)), errors


def scan_files(
    detector: Detector, make_detector: Callable[[], Detector], files: list[str], cores: int
) -> Iterator[Result]:
    """`scan_file` on each file in order, in several processes where that pays."""
    run = new_id()
    size = sum(os.path.getsize(file) for file in files if os.path.isfile(file))
    workers = min(cores, len(files), size // BYTES_PER_WORKER)
    if workers < 2:
        for file in files:
            yield from scan_file(detector, file, run)
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, context, _start_worker, (make_detector,))
    try:
        chunk = min(max(len(files) // (8 * workers), 1), 32)
        for results in pool.map(partial(_scan_in_worker, run=run), files, chunksize=chunk):
            yield from results
    finally:
        for child in context.active_children():
            child.terminate()
        pool.shutdown(cancel_futures=True)


def _start_worker(make_detector: Callable[[], Detector]) -> None:
    global _worker_detector
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    _worker_detector = make_detector()


def _scan_in_worker(path: str, run: str) -> list[Result]:
    return list(scan_file(_worker_detector, path, run))
