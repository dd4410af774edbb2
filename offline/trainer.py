"""The training loop: seeded, resumable, on a CPU or a CUDA device."""

import json
import math
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from tqdm import tqdm

from harken.offline.recipe import Training

CHECKPOINT = "checkpoint.pt"
WARM_UP = 0.03


class Task(Protocol):
    """What a recipe gives the trainer."""

    def loss(self, network: nn.Module, rng: Generator) -> Tensor:
        """The loss on a batch that depends on `rng` alone."""

    def validate(self, network: nn.Module) -> dict[str, float]:
        """Figures for the log."""


def load_checkpoint(run: Path) -> dict[str, Any]:
    checkpoint: dict[str, Any] = torch.load(run / CHECKPOINT, "cpu", weights_only=True)
    return checkpoint


def fit(network: nn.Module, task: Task, training: Training, seed: int, run: Path) -> None:
    """Train, or go on from the checkpoint in `run`. Each step is seeded by its number."""
    device = next(network.parameters()).device
    average = AveragedModel(
        network,
        multi_avg_fn=get_ema_multi_avg_fn(training.average_decay),  # type: ignore[no-untyped-call]
        use_buffers=True,
    )
    # Muon orthogonalises the updates of the inner convolutions, which it takes as matrices.
    inner = [p for p in network.parameters() if p.ndim > 1][1:-1] if training.muon else []
    matrices = [_as_matrix(p.detach()) for p in inner]
    rest = [p for p in network.parameters() if not any(p is q for q in inner)]
    groups: list[dict[str, Any]] = [
        {"params": [p for p in rest if p.ndim > 1]},
        {"params": [p for p in rest if p.ndim <= 1], "weight_decay": 0.0},
    ]
    optimisers: list[torch.optim.Optimizer] = [
        torch.optim.AdamW(groups, weight_decay=training.weight_decay, fused=True)
    ]
    if matrices:
        optimisers.append(
            torch.optim.Muon(
                matrices, weight_decay=training.weight_decay, adjust_lr_fn="match_rms_adamw"
            )
        )
    parts: dict[str, Any] = {"network": network, "average": average}
    parts |= {type(optimiser).__name__: optimiser for optimiser in optimisers}
    done, log = 0, []
    if (run / CHECKPOINT).exists():
        checkpoint = load_checkpoint(run)
        done, log = checkpoint["step"], checkpoint["log"]
        for name, part in parts.items():
            part.load_state_dict(checkpoint[name])
    losses = []
    steps = range(done, training.steps)
    bar = tqdm(steps, "training", training.steps, initial=done, unit="step", mininterval=1)
    for step in bar:
        rng = np.random.default_rng([seed, step])
        torch.manual_seed(rng.integers(2**63))
        with torch.autocast(device.type, torch.bfloat16, enabled=training.bfloat16):
            loss = task.loss(network, rng)
        network.zero_grad()
        torch.autograd.backward(loss)
        for matrix, weight in zip(matrices, inner, strict=True):
            matrix.grad = None if weight.grad is None else _as_matrix(weight.grad)
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = training.learning_rate * _schedule((step + 0.5) / training.steps)
            optimiser.step()
        if step % 4 == 3 or step + 1 == training.steps:
            average.update_parameters(network)
        losses.append(loss.item())
        if (step + 1) % training.checkpoint_steps == 0 or step + 1 == training.steps:
            with torch.no_grad():
                figures = {"loss": float(np.mean(losses)), **task.validate(average.module.eval())}
            losses.clear()
            bar.set_postfix(figures)
            log.append({"step": step + 1, **figures})
            state = {name: part.state_dict() for name, part in parts.items()}
            torch.save({"step": step + 1, "log": log, **state}, run / "checkpoint.part")
            (run / "checkpoint.part").replace(run / CHECKPOINT)
            (run / "log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in log))


def _schedule(progress: float) -> float:
    return min(progress / WARM_UP, 1) * (1 + math.cos(math.pi * progress)) / 2


def _as_matrix(tensor: Tensor) -> Tensor:
    """A view with a row per output channel, whichever memory format the tensor has."""
    columns = tensor[0].numel()
    return tensor.as_strided((len(tensor), columns), (columns, 1))
