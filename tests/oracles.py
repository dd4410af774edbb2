"""HPD features by librosa alone."""

import librosa
import numpy as np


def librosa_hpd(stereo, settings):
    """(frames, 3, bands) of (samples, 2), without the last frame, which is half past the end."""
    mid, side = (
        np.abs(librosa.stft(audio, n_fft=settings.frame_samples, hop_length=settings.hop_samples))[
            :, :-1
        ]
        for audio in (stereo.mean(axis=1), stereo[:, 0] - stereo[:, 1])
    )
    bank = {"n_mels": settings.bands, "fmin": settings.low_hz, "fmax": settings.high_hz}
    energies = [
        librosa.feature.melspectrogram(
            S=part**2, sr=settings.sample_rate, htk=True, norm=None, **bank
        )
        for part in (*librosa.decompose.hpss(mid), side)
    ]
    return np.log(np.array(energies) + settings.floor).transpose(2, 0, 1)
