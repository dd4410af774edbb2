"""`harken train`: a streaming detector, taught frame by frame on mixtures of clips."""

from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from harken.engines.errors import HarkenError
from harken.engines.protocol import Floats
from harken.offline.data.bank import open_bank
from harken.offline.data.mixer import Batch, Mixer, class_names
from harken.offline.evaluation.matching import Ranking
from harken.offline.networks.causal_densenet import CausalDenseNet
from harken.offline.recipe import Mixing, Recipe, read_recipe
from harken.offline.trainer import CHECKPOINT, fit, load_checkpoint

RUN_FILE = "run.json"
BACKGROUND_FILE = "background.npy"
DEV_BATCHES, BACKGROUND_BATCHES = 48, 48
OTHER_CLASS_WEIGHT = 0.5


class Run(msgspec.Struct):
    recipe: Recipe
    classes: list[str]

    def network(self) -> CausalDenseNet:
        return CausalDenseNet(self.recipe.network, len(self.classes), self.recipe.features.bands)


class FrameTask:
    """Binary cross-entropy on the CAM's mean over frequency, for every class and column."""

    def __init__(
        self,
        recipe: Recipe,
        mixer: Mixer,
        dev: list[Batch],
        teachers: list[nn.Module],
        device: torch.device,
    ) -> None:
        self._training, self._reported = recipe.training, len(recipe.labels)
        self._teachers = teachers
        self._mixer, self._dev, self._device = mixer, dev, device

    def loss(self, network: nn.Module, rng: Generator) -> Tensor:
        batch = self._mixer.batch(self._training.batch, rng)
        lfbe, targets, weights = (torch.from_numpy(part).to(self._device) for part in batch)
        weights[:, self._reported :] *= OTHER_CLASS_WEIGHT
        if self._teachers:
            with torch.no_grad():
                opinions = [teacher(lfbe)[0].float().mean(dim=3) for teacher in self._teachers]
            targets = targets.lerp(
                torch.stack(opinions).mean(dim=0).sigmoid(), self._training.teacher_share
            )
        logits: Tensor = network(lfbe)[0].float().mean(dim=3)
        loss = binary_cross_entropy_with_logits(logits, targets, weights)
        if self._training.clip_loss:
            # The paper's loss: global average pooling against the labels of the whole example.
            whole = binary_cross_entropy_with_logits(
                logits.mean(2), targets.amax(2), weights.amin(2)
            )
            loss = loss + self._training.clip_loss * whole
        return loss * logits.shape[1]

    def validate(self, network: nn.Module) -> dict[str, float]:
        if not self._dev:
            return {}
        cams = [network(torch.from_numpy(batch.lfbe).to(self._device))[0] for batch in self._dev]
        logits = torch.cat(cams).mean(dim=3).cpu().numpy()
        truth = np.concatenate([batch.targets for batch in self._dev]) > 0.5
        known = np.concatenate([batch.weights for batch in self._dev]) > 0
        precisions = [
            Ranking(truth[:, row][known[:, row]], logits[:, row][known[:, row]]).average_precision()
            for row in range(self._reported)
            if truth[:, row].any()
        ]
        return {"dev_frame_map": float(np.mean(precisions))}


def train(recipe_file: Path, folder: Path, cache: Path, threads: int | None = None) -> None:
    recipe = read_recipe(recipe_file)
    bank = open_bank(recipe.train, recipe.features, recipe_file.parent, cache)
    run = Run(recipe, class_names(bank, recipe))
    if (folder / CHECKPOINT).exists() and read_run(folder) != run:
        raise HarkenError(f"{folder} holds a run of another recipe; choose another --run folder")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / RUN_FILE).write_bytes(msgspec.json.encode(run))
    if threads:
        torch.set_num_threads(threads)
    torch.manual_seed(recipe.seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = run.network()
    if recipe.training.start_from:
        network = _earlier(
            folder.parent / recipe.training.start_from, run, same_network=True
        ).train()
    teachers: list[nn.Module] = [
        _earlier(folder.parent / name, run) for name in recipe.training.teachers
    ]
    for module in (network, *teachers):
        module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if recipe.mixing.example_frames % network.stride_frames:
        raise HarkenError(f"example_frames must be a multiple of {network.stride_frames}")
    dev = []
    if recipe.dev:
        dev_bank = open_bank(recipe.dev, recipe.features, recipe_file.parent, cache)
        # Fixed and mild, so that recipes with other mixing are judged on the same examples.
        mild = Mixing(
            overlaps=0.3,
            longest_frames=600,
            may_contain=recipe.mixing.may_contain,
            equaliser_db=1,
            stretch=0,
            band_shift=0,
            masking=0,
        )
        judge = msgspec.structs.replace(recipe, mixing=mild)
        mixer = Mixer(dev_bank, judge, run.classes, network.stride_frames)
        dev = [mixer.batch(32, np.random.default_rng(i)) for i in range(DEV_BATCHES)]
    mixer = Mixer(bank, recipe, run.classes, network.stride_frames)
    _save_background(mixer, folder / BACKGROUND_FILE)
    if recipe.training.mining and recipe.training.start_from:
        miner = trained_network(folder.parent / recipe.training.start_from)
        mixer.favour_hard_negatives(
            partial(_alarm, miner, len(recipe.labels)), recipe.training.mining
        )
    fit(
        network,
        FrameTask(recipe, mixer, dev, teachers, device),
        recipe.training,
        recipe.seed,
        folder,
    )


@torch.no_grad()
def _alarm(network: CausalDenseNet, reported: int, lfbe: Floats) -> Floats:
    logits = network(torch.from_numpy(lfbe))[0][:, :reported].mean(dim=3)
    return np.asarray(logits.amax(dim=2).sigmoid())


def _earlier(folder: Path, run: Run, same_network: bool = False) -> CausalDenseNet:
    other = read_run(folder)
    shared = ["features", "delay_frames", *["network"] * same_network]
    if other.classes != run.classes or any(
        getattr(other.recipe, k) != getattr(run.recipe, k) for k in shared
    ):
        raise HarkenError(f"{folder} must have this recipe's classes, {', '.join(shared)}")
    return trained_network(folder)


def trained_network(folder: Path) -> CausalDenseNet:
    """A run's averaged weights, ready for inference."""
    network, average = read_run(folder).network(), load_checkpoint(folder)["average"]
    network.load_state_dict({name: average[f"module.{name}"] for name in network.state_dict()})
    return network.eval()


def _save_background(mixer: Mixer, file: Path) -> None:
    """Mixtures from which `export` takes the model's background sounds, without the corpus."""
    rng = np.random.default_rng(0)
    np.save(
        file,
        np.concatenate(
            [mixer.batch(32, rng).lfbe.astype(np.float16) for _ in range(BACKGROUND_BATCHES)]
        ),
    )


def read_run(folder: Path) -> Run:
    if not (folder / CHECKPOINT).exists():
        raise HarkenError(
            f"{folder} holds no checkpoint; expected a folder that `harken train` wrote"
        )
    return msgspec.json.decode((folder / RUN_FILE).read_bytes(), type=Run)
