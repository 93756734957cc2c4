"""What every neural network here shares: its device, its basic layer and its file."""

from copy import deepcopy
from pathlib import Path
from typing import TypeVar, cast

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from cad_core.errors import InputError

Network = TypeVar("Network", bound=nn.Module)


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def layer(inputs: int, outputs: int, *, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """Convolution, batch norm and ReLU. The output has the input's size divided by `stride`."""
    convolution = nn.Conv3d(inputs, outputs, kernel, stride, padding=(kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True))


def placed(network: Network) -> Network:
    """The network on the best device, in the memory layout that is fastest there."""
    return network.to(device(), memory_format=torch.channels_last_3d)  # type: ignore[call-overload]


def folded(network: Network) -> Network:
    """A faster copy that can only predict: each `layer` has its batch norm folded into its convolution."""
    copy = deepcopy(network).eval()
    for module in list(copy.modules()):
        if isinstance(module, nn.Sequential) and len(module) > 1 and isinstance(module[1], nn.BatchNorm3d):
            module[0], module[1] = fuse_conv_bn_eval(cast(nn.Conv3d, module[0]), module[1]), nn.Identity()
    return placed(copy)


def save_weights(network: nn.Module, path: Path) -> None:
    """Write the weights whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    save_file({name: value.cpu().contiguous() for name, value in network.state_dict().items()}, partial)
    partial.chmod(0o644)
    partial.replace(path)


def load_weights(network: Network, path: Path) -> Network:
    """The network with the file's weights, ready to predict."""
    try:
        network.load_state_dict(load_file(path))
    except (SafetensorError, RuntimeError) as error:
        raise InputError(f"{path} does not hold the weights of a {type(network).__name__}.") from error
    return placed(network).eval()
