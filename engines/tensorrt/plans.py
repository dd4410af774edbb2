"""The cache of plans, and opening an engine from it."""

import logging
from contextlib import nullcontext
from hashlib import sha256
from pathlib import Path

import platformdirs

from harken.engines.comparison import check_against_cpu
from harken.engines.disk import write_atomically
from harken.engines.model import Model
from harken.engines.tensorrt.engine import StalePlanError, TensorRtEngine
from harken.engines.tensorrt.library import Gpu, TensorRt, load_tensorrt

log = logging.getLogger("harken")

SMALLEST_MAX_BATCH = 16
DIGEST_BYTES = 32
# The largest difference from ONNX Runtime, in logits. TensorRT's FP32 may round as TF32 does.
TOLERANCE = {False: 0.05, True: 0.25}


class Plan:
    """A cached file: the plan's SHA-256, then the plan. Its name covers all that it depends on."""

    def __init__(
        self, tensorrt: TensorRt, gpu: Gpu | None, model: Model, half: bool, streams: int
    ) -> None:
        self._tensorrt, self._gpu, self._model, self._half = tensorrt, gpu, model, half
        self.max_batch = max(1 << (streams - 1).bit_length(), SMALLEST_MAX_BATCH)
        self.precision = "fp16" if half else "fp32"
        target = "" if tensorrt.portable or gpu is None else gpu.name
        key = sha256(
            model.content + repr((tensorrt.version, target, model.info.max_steps)).encode()
        )
        folder = platformdirs.user_cache_path("harken", appauthor=False) / "plans"
        self.path: Path = folder / f"{key.hexdigest()[:24]}-{self.precision}-{self.max_batch}.plan"

    def load(self) -> bytes:
        """The cached plan, built first if it is missing or damaged."""
        content = self.path.read_bytes() if self.path.exists() else b""
        plan = content[DIGEST_BYTES:]
        return plan if sha256(plan).digest() == content[:DIGEST_BYTES] else self.build()

    def build(self) -> bytes:
        from harken.engines.tensorrt.builder import build_plan

        log.info(
            "building a TensorRT plan (%s); this happens once, and may take minutes", self.precision
        )
        with self._gpu.current() if self._gpu else nullcontext():
            plan = build_plan(self._tensorrt, self._model, self._half, self.max_batch)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path, sha256(plan).digest() + plan)
        return plan


def open_tensorrt(model: Model, half: bool, streams: int) -> TensorRtEngine:
    """An engine on a plan that has agreed with ONNX Runtime on this GPU."""
    tensorrt, gpu = load_tensorrt(), Gpu()
    cached = Plan(tensorrt, gpu, model, half, streams)
    name = "tensorrt-fp16" if half else "tensorrt"
    plan = cached.load()
    try:
        engine = TensorRtEngine(name, tensorrt, gpu, plan, model, streams)
    except StalePlanError:
        plan = cached.build()
        engine = TensorRtEngine(name, tensorrt, gpu, plan, model, streams)
    receipt, checked = (
        cached.path.with_suffix(".checked"),
        sha256(plan + gpu.name.encode()).digest(),
    )
    if not receipt.exists() or receipt.read_bytes() != checked:
        check_against_cpu(
            TensorRtEngine(name, tensorrt, gpu, plan, model, 3), model, 3, TOLERANCE[half]
        )
        write_atomically(receipt, checked)
    return engine
