"""Plans: real ones from TensorRT-RTX, and their cache and failures on the test double."""

import gc
import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from benchmarks import gpu as gpu_benchmark
from harken.engines.comparison import MismatchError
from harken.engines.errors import HarkenError
from harken.engines.model import DEFAULT_MODEL
from harken.engines.selection import open_engine
from harken.engines.tensorrt.library import load_tensorrt
from tests.support import DEMO, assert_one_line, need, run

STEP = np.zeros((1, 16, 64), np.float32)


@pytest.mark.parametrize("file", sorted(DEFAULT_MODEL.parent.glob("*.onnx")), ids=lambda f: f.name)
def test_real_plans_build_from_every_shipped_model(file):
    need(find_spec("tensorrt_rtx"), "tensorrt-rtx is not installed")
    sizes = {}
    for precision in ("fp32", "fp16"):
        first = run("compile", "--model", file, "--precision", precision, "--max-batch", 200)
        assert first.returncode == 0, first.stderr
        assert "building" in first.stderr and "1 to 256 streams" in first.stdout
        sizes[precision] = Path(first.stdout.split(": ")[0]).stat().st_size
    again = run("compile", "--model", file, "--max-batch", 200)
    assert again.returncode == 0 and "building" not in again.stderr
    assert 100_000 < sizes["fp16"] < sizes["fp32"]


def test_asking_for_tensorrt_never_falls_back():
    env = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    assert_one_line(run("detect", DEMO, "--engine", "tensorrt", env=env), "TensorRT cannot run")
    assert "engine    onnxruntime" in run("info", env=env).stdout


def test_auto_takes_tensorrt_where_it_works_and_says_so(gpu_double, model, caplog):
    caplog.set_level("INFO", "harken")
    assert open_engine(model).name == "tensorrt"
    assert "building" in caplog.text and "running on tensorrt" in caplog.text
    gpu_double.failing = "init"
    assert open_engine(model).name == "onnxruntime"
    assert "running on onnxruntime, because" in caplog.text
    with pytest.raises(HarkenError, match="no usable GPU"):
        open_engine(model, "tensorrt")


def test_a_plan_is_built_and_checked_once(gpu_double, model):
    open_engine(model, "tensorrt")
    checks = gpu_double.executions
    open_engine(model, "tensorrt", streams=5)
    assert (gpu_double.builds, gpu_double.executions) == (1, checks)
    assert checks >= 200


@pytest.mark.parametrize("change", ["gpu", "version", "driver", "precision", "batch", "damage"])
def test_a_stale_or_damaged_plan_is_rebuilt(gpu_double, model, monkeypatch, tmp_path, change):
    open_engine(model, "tensorrt")
    (file,) = tmp_path.rglob("*.plan")
    if change in ("gpu", "version", "driver"):
        setattr(gpu_double, change, "11.4.0")
        gpu_double.install(monkeypatch)
        load_tensorrt.cache_clear()
    elif change == "damage":
        file.write_bytes(file.read_bytes()[:-9])
    name = "tensorrt-fp16" if change == "precision" else "tensorrt"
    open_engine(model, name, 17 if change == "batch" else 1).step(STEP, [0])
    assert gpu_double.builds == 2
    assert not list(tmp_path.rglob("*.part"))


@pytest.mark.parametrize("error", [0.1, np.nan])
@pytest.mark.parametrize("name", ["auto", "tensorrt"])
def test_a_wrong_plan_is_an_error_every_time(gpu_double, model, name, error):
    gpu_double.error = error
    for _ in range(2):
        with pytest.raises(MismatchError, match="differs from ONNX Runtime"):
            open_engine(model, name)


@pytest.mark.parametrize("call", ["set_input_shape", "set_tensor_address", "execute_async_v3"])
def test_every_return_value_is_checked(gpu_double, model, call):
    engine = open_engine(model, "tensorrt")
    gpu_double.failing = call
    with pytest.raises(HarkenError, match=call):
        engine.step(STEP, [0])


def test_steps_allocate_nothing_and_the_end_frees_everything(gpu_double, model):
    engine = open_engine(model, "tensorrt", 3)
    before = gpu_double.allocations
    for slot in range(3):
        engine.step(np.tile(STEP, (1, slot + 1, 1)), [slot])
    assert gpu_double.allocations == before
    assert gpu_double.memory
    del engine
    gc.collect()
    assert not gpu_double.memory


def test_an_old_tensorrt_is_refused(gpu_double, model, monkeypatch):
    gpu_double.version = "8.6.1"
    gpu_double.install(monkeypatch)
    with pytest.raises(HarkenError, match=r"10\.3 or later"):
        open_engine(model, "tensorrt")


def test_the_gpu_benchmark_runs_to_its_end(gpu_double, capsys):
    gpu_benchmark.main(steps=2)
    assert "tensorrt-fp16  256 streams" in capsys.readouterr().out
