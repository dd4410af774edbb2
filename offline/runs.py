"""A training run's folder: its recipe, its weights and its background sounds."""

from pathlib import Path

import msgspec

from harken.engines.errors import HarkenError
from harken.offline.networks.causal_densenet import CausalDenseNet
from harken.offline.recipe import Recipe
from harken.offline.trainer import CHECKPOINT, load_checkpoint

RUN_FILE = "run.json"
BACKGROUND_FILE = "background.npy"


class Run(msgspec.Struct):
    recipe: Recipe
    classes: list[str]

    def network(self) -> CausalDenseNet:
        return CausalDenseNet(self.recipe.network, len(self.classes), self.recipe.features.bands)


def read_run(folder: Path) -> Run:
    if not (folder / CHECKPOINT).exists():
        raise HarkenError(
            f"{folder} holds no checkpoint; expected a folder that `harken train` wrote"
        )
    return msgspec.json.decode((folder / RUN_FILE).read_bytes(), type=Run)


def trained_network(folder: Path) -> CausalDenseNet:
    """A run's averaged weights, ready for inference."""
    network, average = read_run(folder).network(), load_checkpoint(folder)["average"]
    network.load_state_dict({name: average[f"module.{name}"] for name in network.state_dict()})
    return network.eval()


def open_run(folder: Path, run: Run) -> None:
    """Make `folder` this run's, unless it holds another's checkpoint."""
    if (folder / CHECKPOINT).exists() and read_run(folder) != run:
        raise HarkenError(f"{folder} holds a run of another recipe; choose another --run folder")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / RUN_FILE).write_bytes(msgspec.json.encode(run))


def earlier_network(folder: Path, run: Run) -> CausalDenseNet:
    """The network of an earlier run that `run` can go on from."""
    other, shared = read_run(folder), ("features", "delay_frames", "network")
    alike = all(getattr(other.recipe, key) == getattr(run.recipe, key) for key in shared)
    if other.classes != run.classes or not alike:
        raise HarkenError(f"{folder} must have this recipe's classes, {', '.join(shared)}")
    return trained_network(folder)
