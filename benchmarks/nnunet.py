"""Times nnU-Net v2's own predictor, with the plan that it makes for the data. Speed needs no training.

It needs an environment of its own, with `pip install nnunetv2`:

    python benchmarks/nnunet.py CASES.csv
"""

import csv
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

DATASET = {"channel_names": {"0": "US"}, "labels": {"background": 0, "lesion": 1}, "file_ending": ".png"}


def write_dataset(table, folder):
    with table.open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train"][::5]
    for name in ("imagesTr", "labelsTr"):
        (folder / name).mkdir(parents=True)
    for n, row in enumerate(rows):
        Image.open(table.parent / row["image"]).convert("L").save(folder / "imagesTr" / f"scan{n}_0000.png")
        mask = np.asarray(Image.open(table.parent / row["label"]).convert("L")) > 0
        Image.fromarray(mask.astype(np.uint8)).save(folder / "labelsTr" / f"scan{n}.png")
    (folder / "dataset.json").write_text(json.dumps({**DATASET, "numTraining": len(rows)}))


def main(table, scratch):
    for name in ("raw", "preprocessed", "results"):
        os.environ[f"nnUNet_{name}"] = str(scratch / name)
    # nnU-Net reads its folders from the environment as it is imported.
    from nnunetv2.experiment_planning.plan_and_preprocess_api import extract_fingerprints, plan_experiments
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.utilities.get_network_from_plans import get_network_from_plans
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    raw = scratch / "raw" / "Dataset001_Breast"
    write_dataset(table, raw)
    extract_fingerprints([1], num_processes=1)
    plan_experiments([1])
    plans = PlansManager(str(scratch / "preprocessed" / raw.name / "nnUNetPlans.json"))
    plan = plans.get_configuration("2d")
    architecture = plan.network_arch_class_name, plan.network_arch_init_kwargs, plan.network_arch_init_kwargs_req_import
    network = get_network_from_plans(*architecture, 1, 2, deep_supervision=False)
    for mirroring in (True, False):
        predictor = nnUNetPredictor(use_mirroring=mirroring, device=torch.device("cpu"), allow_tqdm=False)
        predictor.manual_initialization(network, plans, plan, [network.state_dict()], DATASET, "nnUNetTrainer", (0, 1))
        times = []
        for path in sorted((raw / "imagesTr").iterdir())[::60]:
            start = time.perf_counter()
            image, properties = plans.image_reader_writer_class().read_images([str(path)])
            predictor.predict_single_npy_array(image, properties, output_file_truncated=str(scratch / "mask"))
            times.append(time.perf_counter() - start)
        spread = f"{min(times):.1f}-{max(times):.1f}"
        print(f"nnU-Net, {plan.patch_size}, mirroring {mirroring}: {statistics.median(times):.1f} s a scan ({spread})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
