import copy
import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import torch
from doors import BUNDLE, dice, python
from monai.inferers import sliding_window_inference
from screens import paste_into_screen

from busnet.pipeline import Segmenter
from busnet.pipeline.bundle.weights import WeightsError
from busnet.pipeline.bundle.writing import copy_trained_bundle
from busnet.pipeline.inference.inferer import PlaneInferer
from busnet.pipeline.inference.runtime import CompiledNetwork
from busnet.pipeline.phantoms import make_phantom

PICTURE, MASK = make_phantom(1)


def test_the_shipped_weights_outline_and_measure_a_phantom(segmenter):
    result = segmenter(PICTURE, mm_per_pixel=0.1)
    assert dice(result.mask, MASK) > 0.9
    assert dice(result.probabilities > 0.5, MASK) > 0.9
    (lesion,) = result.lesions
    assert (lesion.unit, lesion.width) == ("mm", pytest.approx(0.1 * MASK.any(0).sum(), rel=0.1))


@pytest.mark.parametrize(
    "picture", [make_phantom(2, lesion=False)[0], *(np.full((300, 400), v, np.uint8) for v in (0, 128, 255))]
)
def test_nothing_is_marked_where_nothing_is(segmenter, picture):
    assert not segmenter(picture).mask.any()


def test_a_file_and_its_pixels_give_one_mask(segmenter, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), PICTURE)
    assert np.array_equal(segmenter(tmp_path / "a.png").mask, segmenter(PICTURE).mask)


def test_a_cine_and_threads_give_the_masks_of_single_frames(segmenter):
    frames = np.stack([make_phantom(seed)[0] for seed in range(4)])
    singles = [segmenter(frame).mask for frame in frames]
    assert np.array_equal(segmenter(frames).mask, singles)
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal([result.mask for result in pool.map(segmenter, frames)], singles)


def test_a_panorama_has_all_its_lesions_found(segmenter):
    pictures, masks = zip(*(make_phantom(seed) for seed in range(4)), strict=True)
    assert dice(segmenter(np.hstack(pictures)).mask, np.hstack(masks)) > 0.88


@pytest.mark.parametrize("seed", range(3))
def test_a_screen_around_the_tissue_changes_nothing(segmenter, seed):
    screen, (left, top) = paste_into_screen(PICTURE, np.random.default_rng(seed))
    mask = segmenter(screen).mask
    inside = mask[top : top + PICTURE.shape[0], left : left + PICTURE.shape[1]]
    assert inside.sum() == mask.sum()
    assert dice(inside, segmenter(PICTURE).mask) > 0.98


@pytest.mark.parametrize("width", [224, 500])
def test_the_fast_path_equals_monais_sliding_window_in_eager_pytorch(segmenter, width):
    inputs, road = torch.randn(2, 1, width, 192, 2, generator=torch.Generator().manual_seed(0)), segmenter.road
    with torch.no_grad():
        frames = [sliding_window_inference(x, (224, 192), 4, road.network, 0.5, "gaussian") for x in inputs.unbind(-1)]
    for inferer in (PlaneInferer((224, 192), runtime=runtime) for runtime in ("auto", "torch")):
        torch.testing.assert_close(inferer(inputs, road.network), torch.stack(frames, -1), atol=5e-3, rtol=0)


@pytest.mark.parametrize("runtime", ["auto", "torch"])
def test_only_doubtful_planes_get_a_mirrored_second_look(runtime):
    network = torch.nn.Conv2d(1, 1, 3, padding=1, bias=False).requires_grad_(False)
    network.weight.copy_(torch.arange(9).view(1, 1, 3, 3) / 36)
    planes = torch.rand(3, 1, 8, 6) + torch.tensor([0, 5, 20]).view(3, 1, 1, 1)
    expected = network(planes)
    expected[1] = (expected[1] + network(planes.flip(2)).flip(2)[1]) / 2
    logits = PlaneInferer((8, 6), second_look=(2, 10), runtime=runtime)(planes.movedim(0, -1)[None], network)
    torch.testing.assert_close(logits[0].movedim(-1, 0), expected)


def test_the_first_inference_ends_before_another_begins(monkeypatch):
    """Two threads in OpenVINO's first call can deadlock."""
    events, infer = [], CompiledNetwork._infer

    def watched(*arguments):
        events.append("begin")
        time.sleep(0.05)
        logits = infer(*arguments)
        events.append("end")
        return logits

    monkeypatch.setattr(CompiledNetwork, "_infer", staticmethod(watched))
    PlaneInferer((8, 6))(torch.randn(1, 1, 8, 6, 4), torch.nn.Conv2d(1, 1, 1))
    assert events[:4] == ["begin", "end", "begin", "begin"]


def test_changed_weights_are_never_served_stale():
    network, inferer, inputs = torch.nn.Conv2d(1, 1, 3, padding=1), PlaneInferer((8, 6)), torch.randn(1, 1, 8, 6, 1)
    for change in range(4):
        torch.testing.assert_close(inferer(inputs, network)[..., 0], network(inputs[..., 0]))
        network = copy.deepcopy(network) if change % 2 else network
        network.load_state_dict({name: torch.randn_like(value) for name, value in network.state_dict().items()})


def test_a_damaged_or_unwritable_cache_costs_only_time(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    network, inputs = torch.nn.Conv2d(1, 1, 3, padding=1), torch.randn(1, 1, 8, 6, 1)
    expected = PlaneInferer((8, 6))(inputs, network)
    (cached,) = tmp_path.rglob("*.blob")
    whole, bias = cached.read_bytes(), network.bias.detach().numpy().tobytes()
    assert bias in whole
    for damaged in (whole[:9], whole[:-9], whole.replace(bias, bytes(4))):
        cached.write_bytes(damaged)
        assert torch.equal(PlaneInferer((8, 6))(inputs, network), expected)
    monkeypatch.setenv("XDG_CACHE_HOME", str(cached))
    assert torch.equal(PlaneInferer((8, 6))(inputs, network), expected)


@pytest.mark.parametrize("junk", [{"other": torch.zeros(1)}, [1, 2], b"not weights"])
def test_unfit_weights_are_an_error(tmp_path, junk):
    copy_trained_bundle(BUNDLE, tmp_path)
    target = tmp_path / "models" / "model.pt"
    target.write_bytes(junk) if isinstance(junk, bytes) else torch.save(junk, target)
    with pytest.raises(WeightsError, match=r"model\.pt"):
        Segmenter(tmp_path)


WATCH_CONNECTIONS = """
import os, socket, sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "urllib.Request", "os.fork"):
        print(event, arguments, flush=True)
        os._exit(9)
sys.addaudithook(watch)
from busnet.pipeline import cli
status = cli.run(sys.argv[1:])
assert "openvino" in sys.modules and not sys.modules["openvino_telemetry"]
sys.exit(status)
"""


def test_a_first_run_attempts_no_connection(phantoms, tmp_path):
    # A new home and no CI variable: OpenVINO stays quiet where it finds an opt-out or a build server.
    environment = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}
    python("-c", WATCH_CONNECTIONS, "segment", phantoms / "images", "-o", tmp_path / "out", env=environment)
    assert sorted(path.name for path in tmp_path.iterdir()) == [".cache", "out"]
