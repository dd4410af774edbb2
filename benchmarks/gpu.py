"""Check TensorRT against ONNX Runtime on this machine's GPU, and time both. It needs no data."""

import sys
import time

import numpy as np

from harken.engines.comparison import check_against_cpu
from harken.engines.errors import HarkenError
from harken.engines.model import Model
from harken.engines.selection import open_engine
from harken.engines.tensorrt.library import Gpu, load_tensorrt
from harken.engines.tensorrt.plans import TOLERANCE

BATCHES = (1, 16, 256)


def main(steps: int = 300) -> None:
    model = Model()
    print(f"{Gpu().name}, {load_tensorrt().version}")
    for name in ("onnxruntime", "tensorrt", "tensorrt-fp16"):
        if name != "onnxruntime":
            worst = check_against_cpu(
                open_engine(model, name, 3), model, 3, TOLERANCE["fp16" in name]
            )
            print(f"{name:<14} differs by at most {worst:.2g} in logits")
        for batch in BATCHES:
            engine, slots, times = open_engine(model, name, batch), range(batch), []
            lfbe = np.zeros((batch, model.info.step_frames, model.info.features.bands), np.float32)
            for _ in range(steps):
                began = time.perf_counter()
                engine.step(lfbe, slots)
                times.append(1000 * (time.perf_counter() - began))
            print(f"{name:<14} {batch:3} streams: {np.median(times):.3f} ms a step")


if __name__ == "__main__":
    try:
        main()
    except HarkenError as error:
        sys.exit(str(error))
