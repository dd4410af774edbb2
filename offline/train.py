"""`harken train`: a streaming detector, taught frame by frame on mixtures of clips."""

from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import torch

from harken.engines.errors import HarkenError
from harken.engines.protocol import Floats
from harken.offline.data.bank import Bank, open_bank
from harken.offline.data.mixer import Batch, Mixer, class_names
from harken.offline.frame_task import FrameTask
from harken.offline.networks.causal_densenet import CausalDenseNet
from harken.offline.recipe import Mixing, read_recipe
from harken.offline.runs import BACKGROUND_FILE, Run, earlier_network, open_run
from harken.offline.trainer import fit

# Of 32 examples each.
DEV_BATCHES, BACKGROUND_BATCHES = 48, 48


def train(recipe_file: Path, folder: Path, cache: Path, threads: int | None = None) -> None:
    recipe = read_recipe(recipe_file)
    training = recipe.training
    if training.mining and not training.start_from:
        raise HarkenError(f"{recipe_file}: mining needs start_from, the run whose errors it seeks")
    bank = open_bank(recipe.train, recipe.features, recipe_file.parent, cache)
    run = Run(recipe, class_names(bank, recipe))
    open_run(folder, run)
    if threads:
        torch.set_num_threads(threads)
    torch.manual_seed(recipe.seed)
    network = run.network()
    mixer = Mixer(bank, recipe, run.classes, network.stride_frames)
    _save_background(mixer, folder / BACKGROUND_FILE)
    if training.start_from:
        network = earlier_network(folder.parent / training.start_from, run)
    if training.mining:
        mixer.favour_hard_negatives(partial(_alarm, network, len(recipe.labels)), training.mining)
    dev = []
    if recipe.dev:
        dev_bank = open_bank(recipe.dev, recipe.features, recipe_file.parent, cache)
        dev = _dev_batches(dev_bank, run, network.stride_frames)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    task = FrameTask(recipe, mixer, dev, device)
    fit(network.train(), task, training, recipe.seed, folder)


def _dev_batches(bank: Bank, run: Run, stride_frames: int) -> list[Batch]:
    """Their mixing is fixed and mild, so that different recipes are judged on the same examples."""
    mild = Mixing(
        overlaps=0.3,
        longest_frames=600,
        may_contain=run.recipe.mixing.may_contain,
        equaliser_db=1,
        stretch=0,
        band_shift=0,
        masking=0,
    )
    mixer = Mixer(
        bank, msgspec.structs.replace(run.recipe, mixing=mild), run.classes, stride_frames
    )
    return [mixer.batch(32, np.random.default_rng(i)) for i in range(DEV_BATCHES)]


@torch.no_grad()
def _alarm(network: CausalDenseNet, reported: int, lfbe: Floats) -> Floats:
    logits = network(torch.from_numpy(lfbe))[0][:, :reported].mean(dim=3)
    return np.asarray(logits.amax(dim=2).sigmoid())


def _save_background(mixer: Mixer, file: Path) -> None:
    """Mixtures from which `export` takes the model's background sounds, without the corpus."""
    rng = np.random.default_rng(0)
    mixtures = [mixer.batch(32, rng).lfbe for _ in range(BACKGROUND_BATCHES)]
    np.save(file, np.concatenate(mixtures, dtype=np.float16))
