"""The real MONAI Label server, driven over HTTP as 3D Slicer and OHIF drive it."""

import json
import socket
import subprocess
import sys
import time
from contextlib import suppress
from types import SimpleNamespace

import cv2
import httpx
import numpy as np
import psutil
import pytest
import SimpleITK as sitk
import torch
from dicom_files import region, write_dicom
from doors import BUNDLE, dice, read_weights, same_tensors

from busnet.pipeline.phantoms import make_phantom

pytestmark = pytest.mark.label

MODEL, VIEWER = BUNDLE.name, "http://localhost:3000"
SCANS = ["still.png", "CAPITALS.JPG", "dicom.dcm", "cine.dcm", "nifti.nii.gz", "volume.nrrd"]
#: The annotator outlines more generously than the model, which gives training something to learn.
GENEROUS = np.ones((31, 31), np.uint8)


def write_studies(folder):
    pictures = [make_phantom(seed, width=480, height=400)[0] for seed in range(8)]
    cv2.imwrite(str(folder / "still.png"), pictures[0])
    cv2.imwrite(str(folder / "CAPITALS.JPG"), pictures[1])
    write_dicom(folder / "dicom.dcm", pictures[2], regions=[region(0, 0, 480, 400, (0.08, 0.09))])
    write_dicom(folder / "cine.dcm", np.stack(pictures[3:6]))
    for name, frames in (("nifti.nii.gz", pictures[6:7]), ("volume.nrrd", pictures[6:8])):
        image = sitk.GetImageFromArray(np.stack(frames))
        image.SetSpacing((0.08, 0.11, 2))
        image.SetOrigin((3, -4, 5))
        sitk.WriteImage(image, folder / name)
    for seed in range(10, 20):
        cv2.imwrite(str(folder / f"synthetic_{seed}.png"), make_phantom(seed)[0])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    studies, log = tmp_path_factory.mktemp("studies"), tmp_path_factory.mktemp("log") / "server.log"
    write_studies(studies)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "busnet.pipeline.cli",
        "label",
        studies,
        "--port",
        str(port),
        "--allow-origin",
        VIEWER,
    ]
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False) as client,
    ):
        try:
            for _ in range(900):
                assert process.poll() is None, log.read_text()
                with suppress(httpx.ConnectError):
                    client.get("/info/")
                    break
                time.sleep(1)
            bundle = studies / ".busnet-label" / "monaibundle" / "model" / MODEL
            yield SimpleNamespace(client=client, studies=studies, bundle=bundle, pid=process.pid, log=log)
        finally:
            process.terminate()


def request_mask(server, name):
    params = json.dumps({"result_extension": ".nrrd", "result_dtype": "uint8", "result_compress": False})
    query = {"image": name.split(".")[0], "output": "image"}
    return server.client.post(f"/infer/{MODEL}", params=query, data={"params": params})


def infer(server, name):
    response = request_mask(server, name)
    assert response.status_code == 200, server.log.read_text()[-4000:]
    path = server.log.with_name("mask.nrrd")
    path.write_bytes(response.content)
    return sitk.ReadImage(path)


def train(server, **request):
    assert server.client.post(f"/train/{MODEL}", json=request).status_code == 200
    for _ in range(900):
        time.sleep(1)
        status = server.client.get("/train/").json()
        if status["status"] not in ("SUBMITTED", "RUNNING"):
            return status
    raise TimeoutError


def test_info_and_next_sample(server):
    info = server.client.get("/info/").json()
    assert list(info["models"]) == list(info["trainers"]) == [MODEL]
    assert info["models"][MODEL]["labels"] == {"lesion": 1}
    assert info["datastore"]["total"] == len(SCANS) + 10
    assert server.client.post("/activelearning/first", json={}).json()["id"] == "CAPITALS"


def test_only_this_machines_programs_and_named_viewers_are_answered(server):
    listening = [each.laddr.ip for each in psutil.Process(server.pid).net_connections() if each.status == "LISTEN"]
    assert listening == ["127.0.0.1"]
    assert server.client.get("/info/", headers={"Origin": "http://elsewhere.invalid"}).status_code == 403
    assert server.client.get("/info/", headers={"Host": "elsewhere.invalid"}).status_code == 400
    assert server.client.get("/info/", headers={"Origin": VIEWER}).headers["access-control-allow-origin"] in (
        VIEWER,
        "*",
    )


@pytest.mark.parametrize("name", SCANS)
def test_a_mask_equals_ours_and_overlays_its_source(server, segmenter, name):
    mask, source = infer(server, name), sitk.ReadImage(server.studies / name)
    expected = segmenter(server.studies / name).mask_frames
    assert expected.any()
    assert np.array_equal(sitk.GetArrayFromImage(mask), expected)
    source = sitk.JoinSeries([source]) if source.GetDimension() == 2 else source
    assert mask.GetSize() == source.GetSize()
    for part in ("GetSpacing", "GetOrigin", "GetDirection"):
        assert getattr(mask, part)() == pytest.approx(getattr(source, part)(), abs=1e-5)


def test_corrected_labels_train_a_model_that_is_then_served(server):
    for name in ["dicom.dcm", "cine.dcm", *(f"synthetic_{seed}.png" for seed in range(10, 19))]:
        mask = infer(server, name)
        corrected = sitk.GetImageFromArray(
            np.stack([cv2.dilate(frame, GENEROUS) for frame in sitk.GetArrayFromImage(mask)])
        )
        corrected.CopyInformation(mask)
        path = server.log.with_name("label.nii.gz")
        sitk.WriteImage(corrected, path)
        files, query = {"label": (path.name, path.read_bytes())}, {"image": name.split(".")[0], "tag": "final"}
        assert (
            server.client.put("/datastore/label", params=query, files=files, data={"params": "{}"}).status_code == 200
        )
    unseen = cv2.dilate(make_phantom(19)[1], GENEROUS)
    before = dice(sitk.GetArrayFromImage(infer(server, "synthetic_19")), unseen)

    assert train(server, max_epochs=12)["status"] == "DONE", server.log.read_text()[-4000:]

    assert dice(sitk.GetArrayFromImage(infer(server, "synthetic_19")), unseen) > before + 0.02
    (previous,) = (server.bundle / "models").glob("model_before_*.pt")
    assert same_tensors(torch.load(previous), read_weights(BUNDLE))


def test_weights_that_validate_no_better_are_not_served(server):
    served, config = read_weights(server.bundle), server.bundle / "configs" / "train.json"
    config.write_text(json.dumps({**json.loads(config.read_text()), "learning_rate": 0.3}))
    # With MLflow on, as the stock server has it.
    assert train(server, max_epochs=2, tracking="mlflow")["status"] == "DONE", server.log.read_text()[-4000:]
    assert same_tensors(read_weights(server.bundle), served)


def test_unfit_weights_are_an_error_and_not_a_random_mask(server):
    torch.save({"other": torch.zeros(1)}, server.bundle / "models" / "model.pt")
    assert request_mask(server, "still").status_code == 500
    deadline = time.monotonic() + 30  # The server answers first, and logs the cause afterwards.
    while "do not fit" not in server.log.read_text() and time.monotonic() < deadline:
        time.sleep(0.2)
    assert "do not fit" in server.log.read_text()
