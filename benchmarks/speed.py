"""Times BUS-Net beside stock MONAI, taking turns in one run: `make bench`, on an idle machine.

    python benchmarks/speed.py [--data CASES.csv] [--rounds 3] [PART ...]

Without `--data`, the scans are synthetic phantoms. The parts are the functions named in `PARTS`.
"""

import argparse
import contextlib
import io
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import stock
import torch
from ignite.engine import Events
from monai.bundle import ConfigWorkflow
from timing import BUNDLE, Bench, seconds

from busnet.pipeline import Segmenter
from busnet.pipeline.inference.batch import BatchSegmenter, scans_to_segment
from busnet.pipeline.label.environment import copy_code, label_python

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from dicom_files import uid, write_dicom


def folder(bench):
    one, many = (bench.dataset(size) / "images" for size in (1, 201))
    doors = {
        "stock MONAI bundle": lambda scans: bench.bundle(bench.stock_bundle, scans),
        "stock, with a loader process": lambda scans: bench.bundle(bench.stock_bundle, scans, "--workers=1"),
        "`busnet segment --no-report`": lambda scans: bench.segment(scans, "--no-report"),
        "our bundle's `run`": lambda scans: bench.bundle(BUNDLE, scans),
        "the stock UNet in our runtime": lambda scans: bench.segment(
            scans, "--no-report", "--model", bench.unet_bundle
        ),
    }
    starts = {name: [] for name in doors}

    def per_scan(name):
        starts[name].append(doors[name](one))
        total, memory = doors[name](many)
        return 1000 * (total - starts[name][-1][0]) / 200, memory

    with mock.patch.dict(os.environ, XDG_CACHE_HOME=str(bench.new())):
        print(f"\nThe very first `busnet segment`, which converts the network: {bench.segment(one)[0]:.1f} s")
    for door in doors.values():
        door(one)
    bench.in_turns("a folder, file to mask", "ms a scan", {name: lambda name=name: per_scan(name) for name in doors})
    bench.in_turns("one scan from a cold start", "s", {name: starts[name].pop for name in doors})


def warm(bench):
    paths = [case.image for case in bench.cases[::5]]
    doors = {
        "stock MONAI": stock.Pipeline().still,
        "`Segmenter`": Segmenter(),
        "the stock UNet in `Segmenter`": Segmenter(bench.unet_bundle),
    }

    def median_ms(door):
        return 1000 * statistics.median(seconds(door, path) for path in paths)

    bench.in_turns("one scan, warm", "ms", {name: lambda door=door: median_ms(door) for name, door in doors.items()})


def cine(bench):
    # Twenty scans pan past, since the time for a frame depends on what it shows.
    pictures = [cv2.resize(cv2.imread(str(case.image), 0), (806, 600)) for case in islice(cycle(bench.cases[::10]), 20)]
    frames = np.stack([picture[:, shift : shift + 800] for picture in pictures for shift in range(6)])
    path = write_dicom(bench.scratch / "cine.dcm", frames, syntax=uid.JPEGBaseline8Bit)
    peer, segmenter = stock.Pipeline(), Segmenter()
    segmenter(frames[:2])

    def ours(output):
        BatchSegmenter(scans_to_segment(path, output), segmenter.road, {}, output).run()

    doors = {
        "stock MONAI": lambda: seconds(peer.cine, path, bench.new()),
        "BUS-Net": lambda: seconds(ours, bench.new()),
    }
    bench.in_turns("a 120-frame 800x600 JPEG cine, file to mask file", "s", doors)


def training(bench):
    steps = 10
    items = tuple((case.image, case.masks[0]) for case in bench.cases[: 8 * steps])
    settings = {"dataset_dir": str(bench.dataset(200)), "output_dir": str(bench.new()), "epochs": 1}
    settings["train#trainer#epoch_length"] = steps * bench.rounds
    stamps, plain = [], []
    # The plain loop takes its turns in a process of its own, whose allocator we have not tuned.
    with ProcessPoolExecutor(1, get_context("spawn")) as peer, contextlib.redirect_stdout(io.StringIO()):
        workflow = ConfigWorkflow(str(BUNDLE / "configs" / "train.json"), **settings)
        workflow.initialize()
        on = workflow.trainer.add_event_handler
        for event in (Events.GET_BATCH_STARTED, Events.GET_BATCH_COMPLETED, Events.ITERATION_COMPLETED):
            on(event, lambda: stamps.append(time.perf_counter()))
        on(
            Events.ITERATION_COMPLETED(every=steps),
            lambda: plain.append(peer.submit(stock.timed_epoch, items).result()),
        )
        workflow.run()
    start, fetched, end = np.reshape(stamps, (-1, 3)).T
    ours, per_scan = (end - start).reshape(bench.rounds, steps).sum(1).tolist(), 1000 / len(items)
    loops = {"plain fp32 MONAI loop": lambda: plain.pop() * per_scan, "our bundle": lambda: ours.pop() * per_scan}
    bench.in_turns("training BUSNet", "ms a scan", loops)
    print(f"Preparing data takes {(fetched - start).sum() / (end - start).sum():.1%} of our training's time.")


def label(bench):
    script, scans = Path(__file__).with_name("label_infer.py"), bench.dataset(20) / "images"
    environment = {**os.environ, "PYTHONPATH": str(copy_code(bench.new()))}
    command = [label_python(), script, scans, str(bench.rounds), bench.stock_bundle, BUNDLE]
    done = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True)
    peer, ours = json.loads(done.stdout.splitlines()[-1])
    bench.in_turns("one scan, MONAI Label's infer", "ms", {"stock MONAI bundle": peer.pop, "our bundle": ours.pop})


def scaling(bench):
    print("\n| command | 200 scans: s, MB | 2,000 scans: s, MB |\n|---|---|---|")
    sets = [bench.dataset(size) for size in (200, 2000)]
    for data in sets:
        data.with_suffix(".dicom").mkdir()
        for path in (data / "images").iterdir():
            write_dicom(data.with_suffix(".dicom") / f"{path.stem}.dcm", cv2.imread(str(path), 0))
    commands = {
        "`busnet segment`, with the report": lambda data: bench.segment(data / "images"),
        "`busnet segment --no-report --format seg,sr`": lambda data: bench.segment(
            data.with_suffix(".dicom"), "--no-report", "--format=seg,sr"
        ),
        "`busnet check`": lambda data: bench.command("busnet.pipeline.cli", "check", data),
        "`busnet evaluate --no-report`": lambda data: bench.command(
            "busnet.pipeline.cli", "evaluate", data, "-o", bench.new(), "--no-report"
        ),
    }
    for name, command in commands.items():
        print(f"| {name} |", *("{:.1f}, {:.0f} |".format(*command(data)) for data in sets), flush=True)


#: The first two come before any part has tuned this process's allocator, as a user's would be.
PARTS = {part.__name__: part for part in (warm, cine, training, folder, label, scaling)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # The peer runs on the CPU.
    processor = torch.cpu.get_capabilities()
    print(
        f"{processor['cpu_name']}, {torch.get_num_threads()} cores, {torch.backends.cpu.get_cpu_capability()}, "
        f"bf16: {processor.get('avx512_bf16')}, {platform.system()}, PyTorch {torch.__version__}"
    )
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), arguments.data, arguments.rounds)
        for name in arguments.parts or PARTS:
            PARTS[name](bench)


if __name__ == "__main__":
    main()
