"""Synthesised sounds, for classes with few real recordings and for what must stay unreported.

Every function takes a random generator and returns about five seconds at `RATE`, at any level.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

RATE = 16000
Wave = NDArray[np.float64]
TIME = np.arange(5 * RATE) / RATE


def _tone(rng: Generator, hz: Wave | float, fall_db: float, odd: bool = False) -> Wave:
    """Harmonics of a pitch track, each about `fall_db` weaker per octave, none aliased."""
    track = np.broadcast_to(hz, TIME.shape)
    phase = (2 * np.pi * np.cumsum(track) / RATE % (2 * np.pi)).astype(np.float32)
    wave = np.zeros(len(TIME))
    for k in range(1, min(int(RATE / 2 / track.min()) + 1, 40), 2 if odd else 1):
        gain = 10 ** ((rng.normal(0, 4) - fall_db * np.log2(k)) / 20)
        wave += gain * np.sin(k * phase) * (k * track < RATE / 2)
    return wave


def _beeps(rng: Generator, on_s: float, off_s: float, count: int, rest_s: float) -> Wave:
    """The envelope of repeated groups of `count` beeps."""
    position = TIME % (count * (on_s + off_s) + rest_s)
    gate = (position < count * (on_s + off_s)) & (position % (on_s + off_s) < on_s)
    return np.convolve(gate, np.hanning(rng.integers(8, 120)), "same")


def _strike(at_s: float, partials: list[tuple[float, float, float]]) -> Wave:
    """A struck object; each partial is (Hz, gain, decay in seconds)."""
    since = np.maximum(TIME - at_s, 0).astype(np.float32)
    wave = np.zeros(len(TIME))
    for hz, gain, decay_s in partials:
        if hz < RATE / 2:
            wave += gain * np.sin(float(2 * np.pi * hz) * since) * np.exp(-since / float(decay_s))
    return wave


def smoke_alarm(rng: Generator) -> Wave:
    """A piezo horn near 3 kHz: the three-pulse pattern, steady pulses, or fast sweeps."""
    hz, kind = rng.uniform(2750, 3700), rng.random()
    drift = 1 + rng.uniform(0, 0.012) * np.sin(2 * np.pi * rng.uniform(2, 90) * TIME)
    if kind < 0.45:
        envelope = _beeps(
            rng, rng.uniform(0.42, 0.65), rng.uniform(0.3, 0.55), 3, rng.uniform(0.6, 1.2)
        )
    elif kind < 0.85:
        on_s = rng.uniform(0.09, 0.5)
        envelope = _beeps(rng, on_s, on_s * rng.uniform(0.25, 1), 1, 0)
    else:
        drift = 1 + rng.uniform(0.04, 0.2) * (TIME * rng.uniform(2, 8) % 1 - 0.5)
        envelope = _beeps(rng, rng.uniform(0.5, 4), rng.uniform(0, 0.2), 1, 0)
    wave = _tone(rng, hz * drift, rng.uniform(8, 35))
    rasp = np.convolve(rng.normal(size=len(TIME)), np.hanning(rng.integers(4, 60)), "same")
    return np.asarray(envelope * wave * (1 + 10 ** rng.uniform(-3, -0.7) * rasp / rasp.std()))


def doorbell(rng: Generator) -> Wave:
    """Chime bars or their electronic imitation: ding-dong, repeated, or the Westminster tune."""
    hz, gap_s, decay_s = rng.uniform(480, 1050), rng.uniform(0.22, 0.9), rng.uniform(0.25, 1.3)
    drop = -rng.choice([3, 4, 4, 4, 5])
    tunes = ([0, drop], [0, drop], [0, drop], [0, drop, None, 0, drop], [0, -4, -2, -9])
    ratios = ((1, 2.76, 5.4, 8.93), (1, 2, 3, 4, 5, 6, 7), (1, 3, 5, 7, 9))[rng.integers(3)]
    fall = rng.uniform(0, 2)
    gains = [10 ** rng.normal(0, 0.4) / ratio**fall for ratio in ratios]
    damping, cut = rng.uniform(0, 1), rng.random() < 0.25
    tune = tunes[rng.integers(len(tunes))]
    wave = np.zeros(len(TIME))
    for i, semitones in enumerate(tune):
        if semitones is None:
            continue
        pitch = hz * 2 ** (semitones / 12)
        partials = [
            (pitch * r, g, decay_s / r**damping) for r, g in zip(ratios, gains, strict=True)
        ]
        clack = [(rng.uniform(200, 6000), rng.uniform(0, 0.3), 0.01) for _ in range(4)]
        note = _strike(i * gap_s, partials + clack) * rng.uniform(0.6, 1.2)
        wave += note * ((i + 1) * gap_s > TIME) if cut and i + 1 < len(tune) else note
    return wave


def alarm_clock(rng: Generator) -> Wave:
    """A quartz clock's groups of short beeps, or a radio clock's buzzer."""
    if rng.random() < 0.65:
        on_s = rng.uniform(0.05, 0.085)
        hz = rng.choice([1024, 2048, 2048, 4096]) * rng.uniform(0.94, 1.1)
        envelope = _beeps(rng, on_s, on_s, rng.choice([2, 4, 4, 4]), rng.uniform(0.3, 0.65))
    else:
        on_s, hz = rng.uniform(0.15, 0.5), rng.uniform(400, 1300)
        envelope = _beeps(rng, on_s, on_s * rng.uniform(0.5, 1.1), 1, 0)
    return envelope * _tone(rng, hz, rng.uniform(-2, 9), odd=rng.random() < 0.4)


def siren(rng: Generator) -> Wave:
    """A wail, a yelp or a two-tone horn."""
    kind, low_hz = rng.integers(3), rng.uniform(450, 800)
    cycles = (rng.uniform(0.12, 0.4), rng.uniform(2, 6), rng.uniform(0.5, 1.2))[kind]
    phase = (TIME * cycles + rng.random()) % 1
    if kind == 2:
        track = low_hz * np.where(phase < 0.5, 1, rng.uniform(1.15, 1.4))
    else:
        rise = np.interp(phase, (0, rng.uniform(0.3, 0.7), 1), (0, 1, 0)) ** rng.uniform(0.5, 1)
        track = low_hz * (1 + rise * rng.uniform(0.7, 1.4))
    return _tone(rng, track, rng.uniform(4, 16), odd=rng.random() < 0.4)


def beep(rng: Generator) -> Wave:
    """A key press or an appliance's few beeps, at a pitch that no smoke alarm has."""
    on_s, count = 10 ** rng.uniform(-1.4, -0.2), rng.choice([1, 1, 1, 2, 3])
    hz = rng.uniform(300, 2500) if rng.random() < 0.85 else rng.uniform(4200, 6500)
    envelope = _beeps(rng, on_s, rng.uniform(0.1, 0.8), count, 5)
    return envelope * _tone(rng, hz, rng.uniform(5, 30), odd=rng.random() < 0.5)


def chime(rng: Generator) -> Wave:
    """A notification: a few quick notes that die away faster than a doorbell's."""
    hz, gap_s, decay_s = rng.uniform(300, 1800), rng.uniform(0.05, 0.17), rng.uniform(0.03, 0.2)
    overtone = rng.choice([2, 3, 4])
    wave = np.zeros(len(TIME))
    for i in range(rng.integers(1, 7)):
        pitch = hz * 2 ** (rng.choice([0, 2, 4, 5, 7, 9, 12]) / 12)
        wave += _strike(
            i * gap_s, [(pitch, 1, decay_s), (pitch * overtone, rng.random(), decay_s / 2)]
        )
    return wave


def singing(rng: Generator) -> Wave:
    """A voice that holds the notes of a tune, on changing vowels: no cry, and no meow."""
    edges = np.cumsum(rng.uniform(0.12, rng.uniform(0.3, 1.1), 45))
    note = np.searchsorted(edges, TIME)
    degrees = np.cumsum(rng.integers(-2, 3, 46)).clip(-4, 5)
    semitones = np.rint(degrees * 12 / 7)[note]
    glide = np.hanning(rng.integers(8, 24))
    semitones = np.convolve(np.pad(semitones[::100], 12, "edge"), glide / glide.sum(), "same")[
        12:-12
    ]
    semitones += np.convolve(rng.normal(0, 0.05, len(semitones)), glide, "same")
    vibrato = rng.uniform(0, 0.7) * np.sin(2 * np.pi * rng.uniform(4.5, 6.5) * TIME)
    hz = rng.uniform(130, 480) * 2 ** ((np.interp(TIME, TIME[::100], semitones) + vibrato) / 12)
    vowels = np.array([(800, 1200), (450, 2000), (320, 2500), (480, 850), (350, 750), (650, 1700)])
    formants = np.c_[
        vowels[rng.integers(6, size=46)], np.full((46, 2), (2900, 3900))
    ] * rng.uniform(0.85, 1.15)
    tracks = [np.interp(TIME[::100], np.r_[0, edges], column)[:, None] for column in formants.T]
    harmonics = hz[::100, None] * np.arange(1, 31)
    gains = np.prod(
        [1 / np.abs(1 - (harmonics / f) ** 2 + 0.12j * harmonics / f) for f in tracks], axis=0
    )
    gains = (gains + 0.02) * (harmonics < RATE / 2) / np.arange(1, 31) ** rng.uniform(0.7, 1.6)
    phase = (2 * np.pi * np.cumsum(hz) / RATE % (2 * np.pi)).astype(np.float32)
    wave = sum(
        np.interp(TIME, TIME[::100], gain) * np.sin(k * phase) for k, gain in enumerate(gains.T, 1)
    )
    syllables = np.minimum(
        np.abs(TIME[:, None] - edges[rng.random(45) < 0.6]).min(axis=1) / 0.06, 1
    )
    wave = wave / np.std(wave) + rng.uniform(0, 0.05) * rng.normal(size=len(TIME))
    return np.asarray(wave * syllables * rng.choice([0, 0.5, 0.7, 1, 1, 1], 46)[note])


def hiss(rng: Generator) -> Wave:
    """Gaussian noise from blue through white and pink to brown."""
    spectrum = np.fft.rfft(rng.normal(size=len(TIME)))
    slope = rng.choice([0, 0, 0.5, 1, rng.uniform(-0.5, 1.2)])
    hz = np.maximum(np.fft.rfftfreq(len(TIME), 1 / RATE), 20)
    return np.asarray(np.fft.irfft(spectrum / hz**slope))


def hum(rng: Generator) -> Wave:
    """Mains at 50 or 60 Hz, from a pure tone to a buzz."""
    hz = float(rng.choice([50, 60, 100, 120]))
    if rng.random() < 0.3:
        saw = TIME * hz % 1 - 0.5
        return saw if rng.random() < 0.5 else np.sign(saw)
    return _tone(rng, hz, rng.choice([rng.uniform(0, 15), rng.uniform(15, 90)]), rng.random() < 0.5)


SYNTHESISERS: dict[str, Callable[[Generator], Wave]] = {
    make.__name__: make
    for make in (smoke_alarm, doorbell, alarm_clock, siren, beep, chime, singing, hiss, hum)
}
