"""The peer: stock MONAI with its small UNet, written as its tutorials and model zoo do. Speed needs no training."""

import json
import time
from functools import cache

import monai.transforms as T
import pydicom
import torch
from monai.data import CacheDataset, DataLoader
from monai.losses import DiceCELoss
from monai.networks.nets import UNet

from busnet.networks import BUSNet

SIZE = [256, 256]
NETWORK = {
    "spatial_dims": 2,
    "in_channels": 1,
    "out_channels": 1,
    "channels": [16, 32, 64, 128, 256],
    "strides": [2, 2, 2, 2],
    "num_res_units": 2,
}
GREY = "$lambda x: x.mean(0, keepdim=True)"

INFERENCE = {
    "imports": ["$import glob"],
    "bundle_root": ".",
    "device": "cpu",
    "workers": 0,
    "dataset_dir": None,
    "output_dir": "eval",
    "network_def": {"_target_": "UNet", **NETWORK},
    "preprocessing": {
        "_target_": "Compose",
        "transforms": [
            {"_target_": "LoadImaged", "keys": "image", "ensure_channel_first": True},
            {"_target_": "Lambdad", "keys": "image", "func": GREY},
            {"_target_": "Resized", "keys": "image", "spatial_size": SIZE},
            {"_target_": "NormalizeIntensityd", "keys": "image"},
        ],
    },
    "inferer": {"_target_": "SimpleInferer"},
    "postprocessing": {
        "_target_": "Compose",
        "transforms": [
            {"_target_": "Activationsd", "keys": "pred", "sigmoid": True},
            {"_target_": "AsDiscreted", "keys": "pred", "threshold": 0.5},
            # SaveImaged resamples to the source's size itself, which is quicker than Invertd.
            {
                "_target_": "SaveImaged",
                "keys": "pred",
                "output_dir": "@output_dir",
                "output_ext": ".png",
                "scale": 255,
                "output_dtype": "uint8",
                "resample": True,
                "mode": "nearest",
                "separate_folder": False,
                "print_log": False,
            },
        ],
    },
    "dataset": {
        "_target_": "Dataset",
        "data": "$[{'image': path} for path in sorted(glob.glob(@dataset_dir + '/*'))]",
        "transform": "@preprocessing",
    },
    "evaluator": {
        "_target_": "SupervisedEvaluator",
        "device": "@device",
        "val_data_loader": {
            "_target_": "DataLoader",
            "dataset": "@dataset",
            "batch_size": 8,
            "num_workers": "@workers",
        },
        "network": "@network_def",
        "inferer": "@inferer",
        "postprocessing": "@postprocessing",
        "val_handlers": [
            {
                "_target_": "CheckpointLoader",
                "load_path": "$@bundle_root + '/models/model.pt'",
                "load_dict": {"model": "@network_def"},
            }
        ],
    },
    "run": ["$@evaluator.run()"],
}


def unet():
    """Random weights that mark nothing: noise would make its masks slower to write than real ones."""
    torch.manual_seed(0)
    network = UNet(**NETWORK).eval()
    torch.nn.init.constant_(list(network.parameters())[-1], -100)
    return network


def write_bundle(folder, metadata):
    for name in ("configs", "models"):
        (folder / name).mkdir(parents=True)
    (folder / "configs" / "inference.json").write_text(json.dumps({**INFERENCE, "bundle_root": str(folder)}))
    (folder / "configs" / "metadata.json").write_text(json.dumps(metadata))
    torch.save(unet().state_dict(), folder / "models" / "model.pt")


class Pipeline:
    """The same steps as a plain script, for one scan or a cine."""

    def __init__(self):
        self.network = unet()
        self.load = T.LoadImage(ensure_channel_first=True)
        self.prepare = T.Compose([T.Resize(SIZE), T.NormalizeIntensity()])

    @torch.inference_mode()
    def masks(self, frames):
        """Takes and returns (frames, width, height)."""
        masks = []
        for batch in frames.split(8):
            logits = self.network(torch.stack([self.prepare(frame[None]) for frame in batch]))
            masks += [T.Resize(frames.shape[1:], mode="nearest")(each > 0)[0].byte() for each in logits]
        return torch.stack(masks)

    def still(self, path):
        return self.masks(self.load(path).mean(0, keepdim=True))

    def cine(self, path, output):
        # MONAI's reader scrambles a cine's axes, so the peer gets pydicom's array directly.
        frames = torch.from_numpy(pydicom.dcmread(path).pixel_array).float().mT
        T.SaveImage(output, separate_folder=False, output_dtype="uint8", print_log=False)(
            self.masks(frames).movedim(0, -1)[None]
        )


@cache
def training_parts(pairs):
    both = ["image", "label"]
    transform = T.Compose(
        [
            T.LoadImaged(both, ensure_channel_first=True),
            T.Lambdad(both, lambda x: x[:3].mean(0, keepdim=True) / 255),
            T.Resized(both, (224, 192)),
            T.RandFlipd(both, 0.5, 0),
            T.RandAffined(both, prob=0.8, rotate_range=0.2, scale_range=0.15, translate_range=12),
            T.RandAdjustContrastd("image", 0.5, (0.7, 1.5)),
            T.NormalizeIntensityd("image"),
        ]
    )
    dataset = CacheDataset([dict(zip(both, pair, strict=True)) for pair in pairs], transform, progress=False)
    network = BUSNet()
    return DataLoader(dataset, batch_size=8, shuffle=True), network, torch.optim.AdamW(network.parameters())


def timed_epoch(pairs):
    """Seconds for our network in a plain fp32 loop over cached (image, mask) `pairs`."""
    (loader, network, optimizer), loss = training_parts(pairs), DiceCELoss(sigmoid=True)
    start = time.perf_counter()
    for batch in loader:
        optimizer.zero_grad()
        loss(network(batch["image"]), batch["label"]).backward()
        optimizer.step()
    return time.perf_counter() - start
