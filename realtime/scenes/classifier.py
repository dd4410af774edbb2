"""`harken.SceneClassifier`: push samples, get scenes."""

import numpy as np

from harken.engines.model import ModelPath
from harken.realtime.conversion import Samples, in_pieces
from harken.realtime.messages import Scene
from harken.realtime.scenes.stream import SceneModel, SceneStream


class SceneClassifier:
    """Says every 2 s what is going on in one stream of audio. Its options are `Detector`'s."""

    def __init__(
        self,
        model: ModelPath = None,
        engine: str = "auto",
        sample_rate: int = 16000,
        threads: int = 1,
        *,
        source: str = "stream",
    ) -> None:
        self._model = SceneModel(model, engine, threads)
        self.labels = self._model.info.labels
        self.restart(source, sample_rate)

    def push(self, samples: Samples) -> list[Scene]:
        """Take any number of samples, (n,) or (n, channels), float in [-1, 1] or int16."""
        return [
            scene for part in in_pieces(np.asarray(samples)) for scene in self._stream.push(part)
        ]

    def flush(self) -> list[Scene]:
        """End the audio. Later samples begin again at position 0."""
        scenes = self._stream.flush()
        self.restart(*self._origin)
        return scenes

    def restart(self, source: str, sample_rate: int) -> None:
        """Forget the stream so far and begin another, without loading anything."""
        self._stream, self._origin = (
            SceneStream(self._model, source, sample_rate),
            (source, sample_rate),
        )
