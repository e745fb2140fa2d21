import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import conv2d

from busnet.networks import BConvLSTM, PeepholeConvLSTM


def by_the_equations(cell, steps):
    """The paper's five lines, from a zero state, with no shortcut."""
    Wxo, Wxm, Wxi, Wxf = cell.from_input.weight.chunk(4)
    bo, bm, bi, bf = (bias[:, None, None] for bias in cell.from_input.bias.chunk(4))
    Who, Whm, Whi, Whf = cell.from_hidden.weight.chunk(4)
    Wmi, Wmf = cell.from_memory.weight.chunk(2)
    Wmo = cell.output_peephole

    def conv(weight, x):
        return conv2d(x, weight, padding=1)

    H = m = steps[0].new_zeros(len(steps[0]), cell.width, *steps[0].shape[2:])
    for X in steps:
        i = torch.sigmoid(conv(Wxi, X) + conv(Whi, H) + conv(Wmi, m) + bi)
        f = torch.sigmoid(conv(Wxf, X) + conv(Whf, H) + conv(Wmf, m) + bf)
        g = torch.sigmoid(conv(Wxo, X) + conv(Who, H) + Wmo * m + bo)
        m = f * m + i * torch.tanh(conv(Wxm, X) + conv(Whm, H) + bm)
        H = g * torch.tanh(m)
    return H


def randomised(module):
    for parameter in module.double().parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return module


@given(st.integers(0, 999), st.integers(1, 5), st.integers(1, 4), st.integers(1, 7), st.integers(1, 7))
def test_outputs_and_gradients_follow_the_equations(seed, channels, hidden, width, height):
    torch.manual_seed(seed)
    cell = randomised(PeepholeConvLSTM(channels, hidden))
    steps = [torch.randn(2, channels, width, height, dtype=torch.double, requires_grad=True) for _ in range(2)]
    ours, plain = cell(*steps), by_the_equations(cell, steps)
    torch.testing.assert_close(ours, plain)
    direction, leaves = torch.randn_like(ours), [*steps, *cell.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(result, leaves, direction) for result in (ours, plain)))


def test_the_two_directions_read_the_steps_in_opposite_orders():
    torch.manual_seed(0)
    block = randomised(BConvLSTM(6))
    skip, upsampled = torch.randn(2, 1, 6, 5, 4, dtype=torch.double)
    expected = [
        by_the_equations(block.forwards, [skip, upsampled]),
        by_the_equations(block.backwards, [upsampled, skip]),
    ]
    torch.testing.assert_close(block(skip, upsampled), torch.cat(expected, dim=1))
    assert not torch.allclose(block.forwards(skip, upsampled), block.forwards(upsampled, skip), atol=0.01)


def test_an_odd_width_cannot_be_split():
    with pytest.raises(ValueError, match="even"):
        BConvLSTM(5)
