"""Checking an engine against ONNX Runtime."""

import numpy as np

from harken.engines.errors import HarkenError
from harken.engines.model import Model
from harken.engines.onnx_runtime import OnnxRuntimeEngine
from harken.engines.protocol import Engine

STEPS = 200


class MismatchError(HarkenError):
    """An engine runs, but gives wrong results."""


def check_against_cpu(engine: Engine, model: Model, streams: int, tolerance: float) -> float:
    """The largest difference in logits over many steps, as streams stall and restart."""
    reference, info = OnnxRuntimeEngine(model, streams), model.info
    rng, worst = np.random.default_rng(0), 0.0
    for step in range(STEPS):
        slots = np.flatnonzero(rng.random(streams) < 0.8).tolist() or [0]
        frames = info.step_frames * (info.max_steps if step % 50 == 49 else 1)
        shape = len(slots), frames, info.frame_width
        lfbe = (rng.normal(size=shape) + rng.normal(-6, 2, (len(slots), 1, shape[2]))).astype(
            np.float32
        )
        difference = float(np.abs(engine.step(lfbe, slots) - reference.step(lfbe, slots)).max())
        if not difference <= tolerance:
            raise MismatchError(
                f"{engine.name} differs from ONNX Runtime by {difference:.3g} at step {step} "
                f"(at most {tolerance:g} is expected); use --engine onnxruntime"
            )
        worst = max(worst, difference)
        if step % 70 == 69:
            engine.reset(slots[0])
            reference.reset(slots[0])
    return worst
