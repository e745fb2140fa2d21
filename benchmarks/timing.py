"""The stopwatch, inputs and peers that the speed benchmark's parts share."""

import contextlib
import io
import shutil
import statistics
import subprocess
import sys
import time
from itertools import count, cycle, islice

import numpy as np
import stock

from busnet.pipeline.bundle.location import WEIGHTS, shipped_bundle
from busnet.pipeline.bundle.writing import copy_bundle, read_config, set_model
from busnet.pipeline.datasets import check_dataset
from busnet.pipeline.phantoms import write_phantoms

BUNDLE = shipped_bundle()
#: Reports the command's own peak memory; a child of this large process would inherit its figure.
MEASURED = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=2)
_, status, usage = os.wait4(child.pid, 0)
print(usage.ru_maxrss)
sys.exit(status > 0)
"""


class Bench:
    def __init__(self, scratch, data, rounds):
        self.scratch, self.rounds, self._numbers = scratch, rounds, count()
        if data is None:
            write_phantoms(data := scratch / "phantoms", 200)
        cases = check_dataset(data).cases
        self.cases = cases[:: max(1, len(cases) // 200)][:200]
        self.stock_bundle, self.unet_bundle = scratch / "stock", scratch / "unet"
        stock.write_bundle(self.stock_bundle, read_config(BUNDLE, "metadata"))
        copy_bundle(BUNDLE, self.unet_bundle)
        set_model(
            self.unet_bundle,
            {"_target_": "UNet", **stock.NETWORK},
            stock.SIZE,
            read_config(BUNDLE, "inference")["decision"],
        )
        shutil.copytree(self.stock_bundle / WEIGHTS.parent, self.unet_bundle / WEIGHTS.parent)

    def new(self):
        return self.scratch / f"folder{next(self._numbers)}"

    def dataset(self, size):
        """`size` scans as images/ beside masks/."""
        folder = self.new()
        for n, case in enumerate(islice(cycle(self.cases), size)):
            for name, path in (("images", case.image), ("masks", case.masks[0])):
                (folder / name).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, folder / name / f"{n}{path.suffix}")
        return folder

    def command(self, *words):
        """Seconds and peak megabytes of a fresh process."""
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", MEASURED, sys.executable, "-m", *map(str, words)], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return time.perf_counter() - start, int(done.stdout) / 1024

    def segment(self, scans, *options):
        return self.command("busnet.pipeline.cli", "segment", scans, "-o", self.new(), *options)

    def bundle(self, root, scans, *options):
        config = root / "configs" / "inference.json"
        return self.command(
            "monai.bundle", "run", "--config_file", config, "--dataset_dir", scans, "--output_dir", self.new(), *options
        )

    def in_turns(self, title, unit, contestants):
        """Each contestant returns a time, or a time and megabytes. The first is the peer."""
        results = {name: [] for name in contestants}
        for _ in range(self.rounds):
            for name, measure in contestants.items():
                results[name].append(np.atleast_1d(measure()))
        print(f"\n| {title} | {unit} (range) | peer / this | peak MB |\n|---|---|---|---|")
        peer = None
        for name, rounds in results.items():
            times, *memory = np.transpose(rounds)
            median = statistics.median(times)
            peer = peer or median
            megabytes = f"{memory[0].max():.0f}" if memory else ""
            print(
                f"| {name} | {median:.3g} ({min(times):.3g}-{max(times):.3g}) | {peer / median:.2f} | {megabytes} |",
                flush=True,
            )


def seconds(work, *arguments):
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        work(*arguments)
    return time.perf_counter() - start
