import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from busnet.networks import BConvLSTM, BUSNet, Ensemble, load_pretrained_encoder
from busnet.networks.blocks import PyramidalResidualUnit, SeparableConv
from busnet.networks.convnext import Perceptron

torch.manual_seed(0)
NETWORKS = {"default": BUSNet().eval(), "paper": BUSNet.paper().eval()}
both = pytest.mark.parametrize("name", NETWORKS)


@both
@given(width=st.integers(1, 70), height=st.integers(1, 70))
def test_logits_have_the_size_of_any_input(name, width, height):
    with torch.no_grad():
        assert NETWORKS[name](torch.randn(1, 1, width, height)).shape == (1, 1, width, height)


@given(width=st.integers(1, 100), height=st.integers(1, 100))
def test_logits_are_the_heads_upsampled_bilinearly(width, height):
    network, coarse = BUSNet().eval(), []
    network.head.register_forward_hook(lambda _, __, output: coarse.append(output))
    logits = network(torch.randn(2, 1, width, height))
    expected = torch.nn.functional.interpolate(coarse[0], scale_factor=4, mode="bilinear")
    torch.testing.assert_close(logits, expected[:, :, :width, :height])


def test_a_perceptron_is_its_two_linear_layers_at_each_pixel():
    mlp, x, gain = Perceptron(6), torch.randn(2, 6, 5, 4), torch.randn(6)
    expected = gain * mlp.fc2(torch.nn.functional.gelu(mlp.fc1(x.movedim(1, -1))))
    torch.testing.assert_close(mlp(x, gain), expected.movedim(-1, 1))


def test_channels_follow_monai_conventions():
    assert BUSNet(spatial_dims=2, in_channels=3, out_channels=2)(torch.randn(2, 3, 40, 36)).shape == (2, 2, 40, 36)
    with pytest.raises(ValueError, match="spatial_dims"):
        BUSNet(spatial_dims=3)


@both
def test_every_weight_gets_a_gradient(name):
    network = NETWORKS[name]
    gradients = torch.autograd.grad(network(torch.randn(2, 1, 64, 64)).square().sum(), list(network.parameters()))
    assert all(gradient.abs().sum() > 0 for gradient in gradients)


@both
@pytest.mark.parametrize("direction", ["forwards", "backwards"])
def test_each_direction_matters_at_every_skip(name, direction):
    network, x = NETWORKS[name], torch.randn(1, 1, 64, 64)
    joins = [module for module in network.modules() if isinstance(module, BConvLSTM)]
    assert len(joins) == len(network.decoder) == 3
    whole = network(x)
    for join in joins:
        with getattr(join, direction).register_forward_hook(lambda _, __, output: output * 0):
            assert not torch.equal(network(x), whole)


@both
def test_torchscript_gives_the_same_logits(name):
    x = torch.randn(2, 1, 50, 37)
    torch.testing.assert_close(torch.jit.script(NETWORKS[name])(x), NETWORKS[name](x))


def test_a_separable_convolution_costs_what_the_paper_says():
    assert sum(p.numel() for p in SeparableConv(16, 24).parameters()) == 16 * 3 * 3 + 16 * 24


def test_the_papers_widths_grow_linearly():
    units = [module for module in NETWORKS["paper"].encoder.modules() if isinstance(module, PyramidalResidualUnit)]
    assert [unit.added_channels for unit in units] == [8] * 8


def test_an_ensemble_averages_logits():
    x = torch.randn(1, 1, 32, 32)
    torch.testing.assert_close(Ensemble(NETWORKS.values())(x), sum(network(x) for network in NETWORKS.values()) / 2)


def test_pretrained_weights_see_a_grey_scan_as_timm_would_see_it_in_colour(tmp_path):
    weights = {name: torch.randn_like(tensor) for name, tensor in BUSNet(in_channels=3).encoder.state_dict().items()}
    weights = {
        name: tensor[..., None, None] if "fc" in name and tensor.ndim == 2 else tensor
        for name, tensor in weights.items()
    }
    save_file(weights, tmp_path / "model.safetensors")
    network, picture = BUSNet(), torch.randn(1, 1, 32, 64)
    load_pretrained_encoder(network, tmp_path)
    timm_stem = torch.conv2d(picture.expand(1, 3, -1, -1), weights["stem.0.weight"], weights["stem.0.bias"], stride=4)
    torch.testing.assert_close(network.encoder.stem[0](picture.mT), timm_stem.mT, atol=1e-4, rtol=0)


def test_other_weights_are_not_taken_for_the_encoder(tmp_path):
    save_file({"conv1.weight": torch.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(ValueError, match="not a ConvNeXt"):
        load_pretrained_encoder(BUSNet(), tmp_path)
    with pytest.raises(ValueError, match="default encoder"):
        load_pretrained_encoder(BUSNet.paper(), tmp_path)
