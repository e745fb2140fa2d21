"""Opening the product's doors from a test."""

import json
import subprocess
import sys

import cv2
import numpy as np
import torch

from busnet.pipeline import cli
from busnet.pipeline.bundle.location import WEIGHTS, shipped_bundle

BUNDLE = shipped_bundle()
CONFIGS = BUNDLE / "configs"


def busnet(*arguments):
    """Run a command in this process and return its exit status."""
    return cli.run([str(argument) for argument in arguments])


def python(*arguments, check=True, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def monai_bundle(*arguments, **options):
    return python("-m", "monai.bundle", *arguments, **options)


def read_json(path):
    return json.loads(path.read_text())


def read_weights(bundle):
    return torch.load(bundle / WEIGHTS, weights_only=True)


def same_tensors(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def masks_in(output):
    return [cv2.imread(str(output / scan["mask"]), 0) for scan in read_json(output / "results.json")["scans"]]


def dice(first, second):
    first, second = np.asarray(first) > 0, np.asarray(second) > 0
    return 2 * (first & second).sum() / (first.sum() + second.sum())
