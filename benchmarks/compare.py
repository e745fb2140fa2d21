"""Trains other networks, and ours on other data, through the same bundle; then scores each.

    python benchmarks/compare.py CASES.csv OUT [--minutes 5] [--window 128 96] [NAME ...]

Every entry gets as many whole epochs as fit in `--minutes` of one core. Finished entries are not done again.
"""

import argparse
import json
import os
import random
import resource
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import torch
from monai.bundle import ConfigParser

from busnet.pipeline.bundle.location import shipped_bundle
from busnet.pipeline.bundle.writing import read_config
from busnet.pipeline.datasets import check_dataset, write_cases
from busnet.pipeline.hardware import MixedPrecisionInferer, keep_freed_memory

BUNDLE = shipped_bundle()
DEFAULT = {"network_def": read_config(BUNDLE, "train")["network_def"], "start_from": "imagenet"}
PAPER = read_config(BUNDLE, "paper")


def stock(name, **settings):
    network = {"_target_": name, "spatial_dims": 2, "in_channels": 1, "out_channels": 1, **settings}
    return {"network_def": network, "start_from": "random"}


NETWORKS = {
    "default": DEFAULT,
    "concatenation": {**DEFAULT, "network_def": {**DEFAULT["network_def"], "skip_fusion": "concatenation"}},
    "paper": PAPER,
    "unet": stock("UNet", channels=[16, 32, 64, 128, 256], strides=[2, 2, 2, 2], num_res_units=2),
    "segresnet": stock("SegResNet", init_filters=16),
    "dynunet": stock(
        "DynUNet",
        kernel_size=[3] * 6,
        strides=[1, 2, 2, 2, 2, 2],
        upsample_kernel_size=[2] * 5,
        filters=[32, 64, 128, 256, 512, 512],
    ),
}


def without_source(cases, source):
    """Train and validate on the other sources' usual splits; test on every scan of `source`."""
    kept = [case for case in cases if case.source != source and case.split != "test"]
    return [*kept, *(replace(case, split="test") for case in cases if case.source == source)]


def protocol_stand_in(cases):
    """163 BrEaST scans in place of UDIAT, a fifth of them held out, and 42 BUSI scans in place of STU."""
    draw = random.Random(0).sample
    first = draw([case for case in cases if case.source == "breast" and case.has_lesion], 163)
    second = draw([case for case in cases if case.source == "busi" and case.has_lesion], 42)
    splits = ["train"] * 114 + ["val"] * 16 + ["test"] * (33 + 42)
    return [replace(case, split=split) for case, split in zip(first + second, splits, strict=True)]


def entries(cases):
    for name, overlay in NETWORKS.items():
        yield name, overlay, cases, 1
    for source in sorted({case.source for case in cases}):
        yield f"without-{source}", DEFAULT, without_source(cases, source), 1
    yield "protocol", {**PAPER, **read_config(BUNDLE, "paper_protocol")}, protocol_stand_in(cases), 10


def seconds_per_scan(network_def, window):
    network = ConfigParser({"network": network_def}).get_parsed_content("network").to(memory_format=torch.channels_last)
    optimizer, forward = torch.optim.AdamW(network.parameters(), fused=True), MixedPrecisionInferer("cpu")
    times = []
    for _ in range(4):
        start = time.process_time()
        forward(torch.randn(8, 1, *window), network).mean().backward()
        optimizer.step()
        times.append(time.process_time() - start)
    return min(times) / 8


def python(*arguments):
    subprocess.run([sys.executable, "-m", *map(str, arguments)], check=True, env={**os.environ, "OMP_NUM_THREADS": "1"})


def train_and_score(folder, overlay, cases, forms, minutes, window):
    table, settings, run = folder / "cases.csv", folder / "settings.json", folder / "run"
    write_cases(cases, table)
    if not settings.exists():
        epoch = seconds_per_scan(overlay["network_def"], window) * forms * sum(case.split == "train" for case in cases)
        epochs = max(1, round(60 * minutes / epoch))
        settings.write_text(json.dumps({**overlay, "window": window, "epochs": epochs, "patience": epochs}))
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    configs = [str(BUNDLE / "configs" / "train.json"), str(settings)]
    options = ["--dataset_dir", table, "--output_dir", run, "--resume", run.exists()]
    python("monai.bundle", "run", "training", "--config_file", configs, *options)
    spent = (resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before) / 60
    (folder / "core-minutes.txt").write_text(f"{spent:.1f}")
    python("busnet.pipeline.cli", "evaluate", table, "--model", run, "-o", folder / "test", "--no-report")


def row(label, folder, group):
    def cell(key, scale, style):
        ends = group["intervals"][key]
        shown = "-" if group[key] is None else f"{group[key] * scale:{style}}"
        return f"{shown} ({ends[0] * scale:{style}}-{ends[1] * scale:{style}})" if ends else shown

    epochs = json.loads((folder / "settings.json").read_text())["epochs"]
    figures = cell("dice", 1, ".3f"), cell("found", 100, ".0f"), cell("normal_marked", 100, ".0f")
    return f"| {label} | {(folder / 'core-minutes.txt').read_text()} ({epochs}) | {' | '.join(figures)} |"


def show_race(output):
    """How long each network took to reach the UNet's best validation Dice."""
    histories = {
        name: json.loads((output / name / "run" / "training.json").read_text())["history"]
        for name in ("unet", "default")
    }
    goal = max(figures["val/dice"] for figures in histories["unet"])
    for name, history in histories.items():
        epoch = next((figures["epoch"] for figures in history if figures["val/dice"] >= goal), float("inf"))
        minutes = float((output / name / "core-minutes.txt").read_text()) * epoch / len(history)
        print(f"{name} reached a validation Dice of {goal:.3f} in epoch {epoch}, after {minutes:.1f} core-minutes.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--window", type=int, nargs=2, default=[128, 96])
    arguments = parser.parse_intermixed_args()
    torch.set_num_threads(1)
    keep_freed_memory()

    lines = ["| entry | core-minutes (epochs) | Dice | found, % | normal marked, % |", "|---|---|---|---|---|"]
    for name, overlay, cases, forms in entries(check_dataset(arguments.cases).cases):
        if arguments.names and name not in arguments.names:
            continue
        folder = arguments.output.absolute() / name
        if not (folder / "test" / "summary.json").exists():
            train_and_score(folder, overlay, cases, forms, arguments.minutes, arguments.window)
        summary = json.loads((folder / "test" / "summary.json").read_text())
        lines.append(row(name, folder, summary["overall"]))
        if len(summary["sources"]) > 1:
            lines += [row(f"{name}, {source}", folder, group) for source, group in summary["sources"].items()]
    print(*lines, sep="\n")
    if all((arguments.output / name / "test" / "summary.json").exists() for name in ("unet", "default")):
        show_race(arguments.output)


if __name__ == "__main__":
    main()
