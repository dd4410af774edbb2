"""Running a plan."""

import weakref
from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import numpy as np

from harken.engines.errors import HarkenError
from harken.engines.model import CAM, LFBE, NEXT, Model
from harken.engines.protocol import Floats
from harken.engines.tensorrt.library import Gpu, TensorRt, require


class StalePlanError(HarkenError):
    """TensorRT refuses a plan, as it does after a change of driver."""


class TensorRtEngine:
    """Every step runs all slots. State stays on the GPU, in two sets of buffers that swap."""

    def __init__(
        self, name: str, tensorrt: TensorRt, gpu: Gpu, plan: bytes, model: Model, streams: int
    ) -> None:
        self.name = name
        self._gpu, self._streams, self._info = gpu, streams, model.info
        self._row_bytes = {state: 4 * prod(shape) for state, shape in model.state_shapes.items()}
        self._frames = 0
        # This list alone owns what lives on the GPU, so that it is freed in order and in context.
        owned: list[Any] = []
        weakref.finalize(self, _release, gpu, owned)
        self._owned, cuda, info = owned, gpu.cuda, model.info

        def allocate(size: int) -> int:
            owned.append(cuda.mem_alloc(size))
            return int(owned[-1])

        with gpu.current():
            owned.append(cuda.Stream())
            frames = streams * info.max_steps * info.step_frames
            self._lfbe = cuda.pagelocked_zeros(frames * info.frame_width, np.float32)
            self._cam = cuda.pagelocked_zeros(
                frames // info.stride_frames * info.cam_width, np.float32
            )
            self._device_lfbe, self._device_cam = (
                allocate(self._lfbe.nbytes),
                allocate(self._cam.nbytes),
            )
            self._state, self._spare = (
                {state: allocate(streams * size) for state, size in self._row_bytes.items()}
                for _ in range(2)
            )
            owned.append(require(tensorrt.api.Runtime(tensorrt.logger), "Runtime"))
            owned.append(owned[-1].deserialize_cuda_engine(plan))
            if owned[-1] is None:
                raise StalePlanError("TensorRT cannot load its plan on this GPU")
            owned.append(require(owned[-1].create_execution_context(), "create_execution_context"))
            for state, shape in model.state_shapes.items():
                require(owned[-1].set_input_shape(state, (streams, *shape)), "set_input_shape")
            self._point({LFBE: self._device_lfbe, CAM: self._device_cam})
        for slot in range(streams):
            self.reset(slot)

    def step(self, lfbe: Floats, slots: Sequence[int]) -> Floats:
        cuda, stream, context = self._gpu.cuda, self._owned[0], self._owned[-1]
        frames, streams, info = lfbe.shape[1], self._streams, self._info
        shape = streams, frames, info.frame_width
        inputs = self._lfbe[: prod(shape)]
        outputs = self._cam[: streams * frames // info.stride_frames * info.cam_width]
        rows = slice(None) if len(slots) == streams else list(slots)
        inputs.reshape(shape)[rows] = lfbe
        with self._gpu.current():
            if frames != self._frames:
                require(context.set_input_shape(LFBE, (streams, 1, *shape[1:])), "set_input_shape")
                self._frames = frames
            self._point(self._state)
            self._point(self._spare, NEXT)
            cuda.memcpy_htod_async(self._device_lfbe, inputs, stream)
            require(context.execute_async_v3(stream.handle), "execute_async_v3")
            for first, count in _idle_runs(slots, streams):
                for state, size in self._row_bytes.items():
                    at = first * size
                    cuda.memcpy_dtod_async(
                        self._spare[state] + at, self._state[state] + at, count * size, stream
                    )
            cuda.memcpy_dtoh_async(outputs, self._device_cam, stream)
            stream.synchronize()
        self._state, self._spare = self._spare, self._state
        cam: Floats = outputs.reshape(streams, -1, info.cam_width)[rows]
        return cam

    def reset(self, slot: int) -> None:
        with self._gpu.current():
            for state, size in self._row_bytes.items():
                self._gpu.cuda.memset_d8_async(
                    self._state[state] + slot * size, 0, size, self._owned[0]
                )

    def _point(self, addresses: dict[str, int], prefix: str = "") -> None:
        for name, address in addresses.items():
            require(
                self._owned[-1].set_tensor_address(prefix + name, address), "set_tensor_address"
            )


def _idle_runs(slots: Sequence[int], streams: int) -> Iterator[tuple[int, int]]:
    """The first slot and the length of each run of slots that are not in `slots`."""
    first = 0
    for slot in (*slots, streams):
        if slot > first:
            yield first, slot - first
        first = slot + 1


def _release(gpu: Gpu, owned: list[Any]) -> None:
    with gpu.current():
        if owned:
            owned[0].synchronize()
        while owned:
            owned.pop()
