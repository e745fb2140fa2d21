"""BUSNet and its blocks. Tensors in, tensors out."""

from busnet.networks.busnet import BUSNet
from busnet.networks.convlstm import BConvLSTM, PeepholeConvLSTM
from busnet.networks.ensemble import Ensemble
from busnet.networks.pretrained import load_pretrained_encoder

__all__ = ["BConvLSTM", "BUSNet", "Ensemble", "PeepholeConvLSTM", "load_pretrained_encoder"]
