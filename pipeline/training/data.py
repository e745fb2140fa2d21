"""From ``dataset_dir`` to cached training and validation sets."""

from __future__ import annotations

import logging
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from monai.data import CacheDataset, DataLoader, Dataset, PersistentDataset
from monai.transforms import Compose, MapTransform
from monai.utils import convert_to_numpy
from torch.utils.data import DistributedSampler, default_collate

from busnet.pipeline.datasets import Case, DatasetError, assign_splits, check_dataset
from busnet.pipeline.training.ranks import rank, world_size
from busnet.transforms.reading import read_shape

logger = logging.getLogger(__name__)

Item = Mapping[str, Any]


class SplitCases:
    """The checked cases of `dataset_dir`, each in a split. Given splits stand; others are drawn by patient."""

    def __init__(
        self, dataset_dir: str | Sequence[str] | None, seed: int = 0, fold: int | None = None, folds: int | None = None
    ) -> None:
        if not dataset_dir:
            raise DatasetError("Say where the outlined scans are, with --dataset_dir DIR.")
        cases = _checked(dataset_dir if isinstance(dataset_dir, list | tuple) else str(dataset_dir))
        self.cases = assign_splits(cases, seed=seed, fold=fold, folds=folds)

    def items(self, split: str) -> list[dict[str, Any]]:
        return _items(case for case in self.cases if case.split == split)


def _checked(sources: Any) -> list[Case]:
    inventory = check_dataset(sources)
    if rank() == 0:
        logger.info(inventory.describe(limit=5))
    return inventory.cases


def _items(cases: Iterable[Case]) -> list[dict[str, Any]]:
    return [{**case.as_item(), "case": case} for case in cases]


class OnlyPixelsd(MapTransform):
    """Drops the full-size scan, its header and all else but `keys`, before an item is cached."""

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {key: convert_to_numpy(data[key]) for key in self.keys if key in data}


def cached_dataset(
    data: Sequence[Item], transform: Compose, memory_limit: int, disk_cache: str | None = None
) -> Dataset:
    """Keeps what `transform` makes before its first random step: in memory, or past `memory_limit` frames on disk.

    With no `disk_cache`, such a set is read afresh each time.
    """
    if not data:
        raise DatasetError("There is no scan to validate on. In MONAI Label, save at least three labels first.")
    if "case" not in data[0]:  # MONAI Label's own list, which has only images and labels.
        data = _items(_checked(data))
    if sum(read_shape(item["image"])[0] for item in data) <= memory_limit:
        return CacheDataset(data, transform, num_workers=torch.get_num_threads(), progress=False, copy_cache=False)
    return PersistentDataset(data, transform, disk_cache) if disk_cache else Dataset(data, transform)


def training_loader(
    dataset: Dataset, batch_size: int, seed: int, workers: int, mixing: Callable[..., Any]
) -> DataLoader:
    """Shuffles by seed and epoch alone, so that a resumed run sees what an unbroken one would."""
    sampler: DistributedSampler[Any] = DistributedSampler(dataset, world_size(), rank(), seed=seed)
    # A last batch of one or two would upset batch normalisation.
    whole_batches = len(sampler) >= batch_size
    return DataLoader(
        dataset,
        workers,
        batch_size=batch_size,
        sampler=sampler,
        drop_last=whole_batches,
        collate_fn=partial(_mixed_batch, mixing),
    )


def _mixed_batch(mixing: Callable[..., Any], items: list[Item]) -> Any:
    return mixing(default_collate(items))


def validation_loader(dataset: Dataset) -> torch.utils.data.DataLoader[Any]:
    """One scan at a time. Ranks get equal shares, so some scans may repeat; `ValidationScores` counts them once."""
    sampler: DistributedSampler[Any] = DistributedSampler(dataset, world_size(), rank(), shuffle=False)
    return torch.utils.data.DataLoader(dataset, batch_size=None, sampler=sampler, collate_fn=dict)
