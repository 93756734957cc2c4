"""The rating models and their file. They share one, because the fusion and the scale fit only these members."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.numpy import save
from torch import nn

from cad_core.malignancy.network import RecurrentNetwork, ready
from cad_core.measurement.classifier import Classifier
from cad_core.report.rating import RatingScale

FOLDS = 5
_LINEAR = ("way", "outline", "fusion")
_ARRAYS = ("limits", "weights", "bias")


@dataclass(frozen=True, eq=False)
class Models:
    networks: tuple[RecurrentNetwork, ...]
    """One for each fold of patients, which it has not seen."""
    way: Classifier
    outline: Classifier
    fusion: Classifier
    scale: RatingScale

    def save(self, path: Path) -> None:
        arrays = {name: value.cpu().numpy() for name, value in nn.ModuleList(self.networks).state_dict().items()}
        arrays |= {f"{model}.{part}": getattr(getattr(self, model), part) for model in _LINEAR for part in _ARRAYS}
        about = {model: getattr(self, model).names for model in _LINEAR} | {"scale": self.scale.model_dump()}
        path.write_bytes(save({name: array.copy("C") for name, array in arrays.items()}, {"about": json.dumps(about)}))

    @classmethod
    def load(cls, path: Path) -> "Models":
        networks = tuple(RecurrentNetwork() for _ in range(FOLDS))
        together = nn.ModuleList(networks)
        with safe_open(path, "numpy") as file:
            about = json.loads(file.metadata()["about"])
            together.load_state_dict({name: torch.tensor(file.get_tensor(name)) for name in together.state_dict()})
            way, outline, fusion = (
                Classifier(tuple(about[model]), *(np.array(file.get_tensor(f"{model}.{part}")) for part in _ARRAYS))
                for model in _LINEAR
            )
        return cls(tuple(map(ready, networks)), way, outline, fusion, RatingScale(**about["scale"]))
