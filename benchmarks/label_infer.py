"""Run by speed.py in MONAI Label's environment: Label's infer task for each bundle in turn, from file to NRRD."""

import json
import statistics
import sys
import time
from pathlib import Path

from monailabel.tasks.infer.bundle import BundleInferTask


def milliseconds(task, path):
    start = time.perf_counter()
    result, _ = task({"image": str(path), "device": "cpu", "result_extension": ".nrrd", "result_dtype": "uint8"})
    spent = time.perf_counter() - start
    Path(result).unlink()
    return 1000 * spent


scans, rounds, *bundles = sys.argv[1:]
tasks, medians = [BundleInferTask(bundle, {}) for bundle in bundles], [[] for _ in bundles]
for _ in range(int(rounds)):
    for task, times in zip(tasks, medians, strict=True):
        times.append(statistics.median(milliseconds(task, path) for path in Path(scans).iterdir()))
print(json.dumps(medians))
