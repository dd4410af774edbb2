"""The network's last feature map, which a taught class is fitted on."""

import numpy as np
import onnx
import onnxruntime

from harken.engines.model import HEAD_WEIGHT, LFBE, Model, session_options
from harken.engines.protocol import Floats


class Embedder:
    """The map is the input of the head. It is made an output here, so that listening never pays."""

    def __init__(self, model: Model) -> None:
        proto = onnx.load_from_string(model.content)
        self._name = next(node.input[0] for node in proto.graph.node if HEAD_WEIGHT in node.input)
        proto.graph.output.append(onnx.ValueInfoProto(name=self._name))
        self._session = onnxruntime.InferenceSession(
            proto.SerializeToString(), session_options(1), ["CPUExecutionProvider"]
        )
        shapes = model.state_shapes.items()
        self._state = {name: np.zeros((1, *shape), np.float32) for name, shape in shapes}

    def __call__(self, lfbe: Floats) -> Floats:
        """A whole recording's (frames, bands) to (columns, channels), averaged over frequency."""
        (features,) = self._session.run([self._name], {LFBE: lfbe[None, None], **self._state})
        return np.asarray(features[0].mean(axis=2).T)
