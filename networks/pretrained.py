"""Starting the encoder from ImageNet weights."""

from __future__ import annotations

from pathlib import Path

from busnet.networks.busnet import BUSNet
from busnet.networks.convnext import ConvNeXtEncoder

WEIGHTS_FILE = "model.safetensors"


def load_pretrained_encoder(network: BUSNet, source: str | Path = "timm/convnext_atto.d2_in1k") -> None:
    """Fill `network`'s encoder from a folder that holds ``model.safetensors``, or from the hub model of that name."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    if not isinstance(getattr(network, "encoder", None), ConvNeXtEncoder):
        raise ValueError(
            'Only BUSNet\'s default encoder has ImageNet weights. Train this network with start_from "random".'
        )
    try:
        path = Path(source) / WEIGHTS_FILE if Path(source).is_dir() else hf_hub_download(str(source), WEIGHTS_FILE)
        network.encoder.load_imagenet(load_file(path))
    except (OSError, ValueError) as error:
        raise ValueError(f"Cannot get the encoder {source} from a folder or the model hub: {error}") from error
    except (KeyError, RuntimeError) as error:
        raise ValueError(f"{source} is not a ConvNeXt-Atto in timm's format ({error}).") from error
