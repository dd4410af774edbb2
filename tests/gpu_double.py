"""A TEST DOUBLE for pycuda and TensorRT. It computes with ONNX Runtime: no GPU is involved.

It enforces the rules that those libraries document, and is stricter than they are where real
hardware would quietly give wrong results. Work on a stream happens only when it is synchronised.
"""

import pickle
import sys
import threading
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import numpy as np
import onnxruntime


class CudaError(Exception):
    pass


class GpuDouble:
    def __init__(self, version="10.3.0", gpu="Double"):
        self.version, self.gpu, self.driver = version, gpu, 1
        self.failing = None  # the name of a call that is to fail
        self.error = 0.0  # added to every output
        self.builds = self.allocations = self.executions = 0
        self.faults = []  # rules broken where nothing can be raised
        self.memory, self._pinned, self._streams = {}, [], {}
        self._local = threading.local()

    def install(self, monkeypatch):
        pycuda = ModuleType("pycuda")
        pycuda.__spec__ = ModuleSpec("pycuda", None)
        monkeypatch.setitem(sys.modules, "pycuda", pycuda)
        monkeypatch.setitem(sys.modules, "pycuda.driver", self._driver())
        monkeypatch.setitem(sys.modules, "tensorrt", self._tensorrt())

    @property
    def depth(self):
        return getattr(self._local, "depth", 0)

    def _move(self, step):
        self._local.depth = self.depth + step
        assert self.depth >= 0

    def in_context(self):
        assert self.depth, "no CUDA context is current on this thread"

    def view(self, address, size):
        for start, block in self.memory.items():
            if start <= address and address + size <= start + len(block):
                return block[address - start :][:size]
        raise AssertionError("outside any allocation")

    def enqueue(self, handle, work):
        self.in_context()
        assert handle in self._streams, "not a stream of the caller's own"
        self._streams[handle].append(work)

    def _host(self, array):
        assert any(np.shares_memory(array, p) for p in self._pinned), "host memory is not pinned"
        return array.view(np.uint8)

    def _driver(self):
        gpu = self

        class Allocation:
            def __init__(self, size):
                gpu.in_context()
                gpu.allocations += 1
                self.address = gpu.allocations << 32
                gpu.memory[self.address] = np.full(size, 0xFF, np.uint8)  # NaN until written

            def __int__(self):
                return self.address

            def __del__(self):
                if not gpu.depth:
                    gpu.faults.append("memory was freed outside its context")
                del gpu.memory[self.address]

        class Stream:
            def __init__(self):
                gpu.in_context()
                self.handle = len(gpu._streams) + 1
                gpu._streams[self.handle] = []

            def synchronize(self):
                gpu.in_context()
                queue = gpu._streams[self.handle]
                while queue:
                    queue.pop(0)()

        def init():
            if gpu.failing == "init":
                raise CudaError("cuInit failed: no CUDA-capable device is detected")

        def pinned(size, dtype):
            gpu.in_context()
            gpu.allocations += 1
            gpu._pinned.append(np.zeros(size, dtype))
            return gpu._pinned[-1]

        def copy(target, source, stream):
            gpu.enqueue(stream.handle, lambda: np.copyto(target, source))

        context = SimpleNamespace(push=lambda: gpu._move(1))
        device = SimpleNamespace(
            name=lambda: gpu.gpu,
            compute_capability=lambda: (8, 6),
            retain_primary_context=lambda: context,
        )
        return SimpleNamespace(
            Error=CudaError,
            init=init,
            Device=lambda _: device,
            Context=SimpleNamespace(pop=lambda: gpu._move(-1)),
            Stream=Stream,
            mem_alloc=Allocation,
            pagelocked_zeros=pinned,
            memcpy_htod_async=lambda to, host, s: copy(
                gpu.view(to, host.nbytes), gpu._host(host), s
            ),
            memcpy_dtoh_async=lambda host, at, s: copy(
                gpu._host(host), gpu.view(at, host.nbytes), s
            ),
            memcpy_dtod_async=lambda to, at, size, s: copy(
                gpu.view(to, size), gpu.view(at, size), s
            ),
            memset_d8_async=lambda to, value, size, s: copy(gpu.view(to, size), np.uint8(value), s),
        )

    def _tensorrt(self):
        gpu = self

        class Logger:
            ERROR = 1

            def __init__(self, _):
                pass

        def builder(_):
            def build(network, _):
                gpu.in_context()
                gpu.builds += 1
                return pickle.dumps((network.graph, ranges, (gpu.version, gpu.gpu, gpu.driver)))

            ranges = {}
            profile = SimpleNamespace(
                set_shape=lambda name, low, _, high: ranges.update({name: (low, high)})
            )
            config = SimpleNamespace(
                set_memory_pool_limit=lambda *_: None, add_optimization_profile=lambda _: 0
            )
            return SimpleNamespace(
                create_network=lambda flags: SimpleNamespace() if flags == 2 else None,
                create_optimization_profile=lambda: profile,
                create_builder_config=lambda: config,
                build_serialized_network=build,
            )

        def deserialize(plan):
            gpu.in_context()
            graph, ranges, built_for = pickle.loads(plan)
            if built_for != (gpu.version, gpu.gpu, gpu.driver):
                return None
            return SimpleNamespace(create_execution_context=lambda: _Execution(gpu, graph, ranges))

        return SimpleNamespace(
            __name__="tensorrt",
            __version__=gpu.version,
            Logger=Logger,
            Builder=builder,
            OnnxParser=lambda network, _: SimpleNamespace(
                parse=lambda graph: not setattr(network, "graph", graph)
            ),
            Runtime=lambda _: SimpleNamespace(deserialize_cuda_engine=deserialize),
            NetworkDefinitionCreationFlag=SimpleNamespace(STRONGLY_TYPED=1),
            MemoryPoolType=SimpleNamespace(WORKSPACE=0),
        )


class _Execution:
    def __init__(self, gpu, graph, ranges):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self._session = onnxruntime.InferenceSession(graph, options)
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._gpu, self._ranges, self._shapes, self._addresses = gpu, ranges, {}, {}

    def set_input_shape(self, name, shape):
        self._shapes[name] = shape
        fits = all(
            low <= n <= high for n, low, high in zip(shape, *self._ranges[name], strict=True)
        )
        return fits and self._gpu.failing != "set_input_shape"

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        known = name in self._ranges or name in self._outputs
        return known and address % 256 == 0 and self._gpu.failing != "set_tensor_address"

    def execute_async_v3(self, handle):
        gpu, shapes, addresses = self._gpu, dict(self._shapes), dict(self._addresses)
        if gpu.failing == "execute_async_v3" or addresses.keys() != {*shapes, *self._outputs}:
            return False
        assert len(set(addresses.values())) == len(addresses), "two tensors share a buffer"

        def tensor(name, shape):
            return gpu.view(addresses[name], 4 * np.prod(shape)).view(np.float32).reshape(shape)

        def run():
            gpu.executions += 1
            results = self._session.run(None, {name: tensor(name, s) for name, s in shapes.items()})
            for name, result in zip(self._outputs, results, strict=True):
                tensor(name, result.shape)[:] = result + gpu.error

        gpu.enqueue(handle, run)
        return True
