"""Reading and writing weights. MONAI and MONAI Label accept any file as weights; we do not."""

from __future__ import annotations

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from busnet.pipeline.atomic import atomic_path
from busnet.pipeline.hardware import usable_device


class WeightsError(ValueError):
    """A weights file is unreadable, or was made for another network."""


def read_checkpoint(path: Path) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except FileNotFoundError as error:
        raise WeightsError(f"There are no weights at {path}.") from error
    except Exception as error:  # Unpickling a damaged file can raise almost anything.
        raise WeightsError(f"{path} is damaged, or holds more than tensors ({type(error).__name__}).") from error


def read_weights(path: Path, network: nn.Module) -> Mapping[str, torch.Tensor]:
    """The state dict in `path`, bare or under ``model``, once it is known to fit `network` exactly."""
    content = read_checkpoint(path)
    weights = content.get("model", content) if isinstance(content, Mapping) else None
    if not isinstance(weights, Mapping):
        raise WeightsError(f"{path} holds no state dict.")
    expected = {name: tensor.shape for name, tensor in network.state_dict().items()}
    found = {name: getattr(tensor, "shape", None) for name, tensor in weights.items()}
    if found != expected:
        misfits = [name for name in {**expected, **found} if found.get(name) != expected.get(name)]
        raise WeightsError(
            f"The weights in {path} do not fit the bundle's network: "
            f"{len(misfits)} tensors are missing, extra or of another shape, such as {misfits[:1]}."
        )
    return weights


def load_weights(network: nn.Module, path: str | Path, device: torch.device | str = "cpu") -> nn.Module:
    network.load_state_dict(read_weights(Path(path), network))
    return network.to(usable_device(device)).eval()


def save_atomically(content: Any, path: Path) -> None:
    # Through memory, because torch's own writer reports a full disk as an obscure RuntimeError.
    buffer = io.BytesIO()
    torch.save(content, buffer)
    with atomic_path(path) as draft:
        draft.write_bytes(buffer.getbuffer())


def plain_weights(network: nn.Module) -> dict[str, torch.Tensor]:
    return {name: tensor.detach().cpu().contiguous().clone() for name, tensor in network.state_dict().items()}
