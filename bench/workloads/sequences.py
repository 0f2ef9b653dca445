"""Networks for series of prices, order books and payments."""

import torch
from torch import Tensor, nn

from bench.workloads.network import Inputs, Network, Size, Wrapped, dense_layers, normal
from bench.workloads.standard import LastStep, SelfAttention, feed_forward

FEATURES = 16
KERAS_STEPS = 32


def _steps(size: Size) -> Inputs:
    return {"steps": torch.randn(size.rows, size.length, FEATURES)}


class TemporalBlock(nn.Module):
    """Two causal convolutions and a shortcut. Each pads both ends, and then drops the future."""

    def __init__(self, inputs: int, channels: int, dilation: int) -> None:
        super().__init__()
        self.reach = 2 * dilation
        self.convolutions = nn.ModuleList(
            nn.Conv1d(width, channels, 3, padding=self.reach, dilation=dilation)
            for width in (inputs, channels)
        )
        self.shortcut = nn.Identity() if inputs == channels else nn.Conv1d(inputs, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for convolution in self.convolutions:
            y = convolution(y)[:, :, : -self.reach].relu()
        return (y + self.shortcut(x)).relu()


def tcn() -> Network:
    blocks = [TemporalBlock(32 if level else FEATURES, 32, 2**level) for level in range(4)]
    parts = nn.ModuleList([nn.Sequential(*blocks), nn.Linear(32, 3)])
    module = Wrapped(parts, lambda parts, x: parts[1](parts[0](x.transpose(1, 2))[:, :, -1]))
    return Network(module, _steps, ("steps",))


def dilated() -> Network:
    """Six layers over 128 steps, and a mean over time."""
    layers = nn.Sequential()
    for level in range(6):
        reach = 2**level
        layers.append(nn.Conv1d(64 if level else 40, 64, 3, padding=reach, dilation=reach))
        layers.extend([nn.BatchNorm1d(64), nn.ReLU()])
    layers.extend([nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(64, 3)])
    return Network(layers, normal("series", 40, 128))


def _book_layer(inputs: int, channels: int, shape: tuple[int, int], **more: object) -> nn.Module:
    convolution = nn.Conv2d(inputs, channels, shape, **more)
    return nn.Sequential(convolution, nn.LeakyReLU(), nn.BatchNorm2d(channels))


class DeepLob(nn.Module):
    """Convolutions across a book's levels and along time, an inception block, and an LSTM."""

    def __init__(self) -> None:
        super().__init__()
        self.levels = nn.Sequential()
        for inputs, span in ((1, 2), (16, 2), (16, 10)):
            self.levels.append(_book_layer(inputs, 16, (1, span), stride=(1, span)))
            self.levels.extend([_book_layer(16, 16, (4, 1)) for _ in range(2)])
        self.branches = nn.ModuleList(
            nn.Sequential(_book_layer(16, 32, (1, 1)), _book_layer(32, 32, (n, 1), padding="same"))
            for n in (3, 5)
        )
        pool = nn.MaxPool2d((3, 1), stride=1, padding=(1, 0))
        self.branches.append(nn.Sequential(pool, _book_layer(16, 32, (1, 1))))
        self.last = LastStep(nn.LSTM(96, 64, batch_first=True), 3)

    def forward(self, book: Tensor) -> Tensor:
        x = self.levels(book)
        x = torch.cat([branch(x) for branch in self.branches], dim=1)
        return self.last(x.squeeze(3).transpose(1, 2)).softmax(dim=1)


def deeplob() -> Network:
    return Network(DeepLob(), normal("book", 1, 100, 40))


def patchtst() -> Network:
    from transformers import PatchTSTConfig, PatchTSTForPrediction

    config = PatchTSTConfig(
        num_input_channels=7,
        context_length=96,
        prediction_length=24,
        patch_length=16,
        patch_stride=8,
        d_model=64,
        ffn_dim=128,
        num_hidden_layers=2,
    )
    module = Wrapped(PatchTSTForPrediction(config), lambda model, x: model(x).prediction_outputs)
    return Network(module, normal("past_values", 96, 7))


class NBeats(nn.Module):
    """Each block explains some of the past, and adds to the forecast."""

    PAST, FUTURE, WIDTH = 60, 12, 128

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            dense_layers(self.PAST, *[self.WIDTH] * 4).append(
                nn.Linear(self.WIDTH, self.PAST + self.FUTURE)
            )
            for _ in range(6)
        )

    def forward(self, past: Tensor) -> Tensor:
        forecasts = []
        for block in self.blocks:
            explained, forecast = block(past).split([self.PAST, self.FUTURE], dim=1)
            past = past - explained
            forecasts.append(forecast)
        return sum(forecasts[1:], forecasts[0])


def nbeats() -> Network:
    return Network(NBeats(), normal("past", NBeats.PAST))


class CausalTransformer(nn.Module):
    """It scores every step from that step and those before it."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.embed = nn.Linear(FEATURES, width)
        self.places = nn.Embedding(256, width)
        self.branches = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), layer)
            for _ in range(depth)
            for layer in (SelfAttention(width, 4), feed_forward(width))
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 1))

    def forward(self, steps: Tensor) -> Tensor:
        x = self.embed(steps) + self.places(torch.arange(steps.size(1), device=steps.device))
        for branch in self.branches:
            x = x + branch(x)
        return self.head(x)


def causal() -> Network:
    return Network(CausalTransformer(64, 2), _steps, ("steps",))


def causal_large() -> Network:
    return Network(CausalTransformer(256, 4), _steps, ("steps",))


def keras_attention() -> Network:
    """Only the inputs: keras_attention.py has the layers."""
    return Network(nn.Identity(), normal("steps", KERAS_STEPS, FEATURES))


class PackedLstm(nn.Module):
    """Both directions over sequences of any lengths, in any order."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(FEATURES, 64, batch_first=True, bidirectional=True)
        self.head = nn.Linear(128, 2)

    def forward(self, steps: Tensor, lengths: Tensor) -> Tensor:
        packed = nn.utils.rnn.pack_padded_sequence(steps, lengths, True, enforce_sorted=False)
        outputs, _ = nn.utils.rnn.pad_packed_sequence(self.lstm(packed)[0], batch_first=True)
        return self.head(outputs.sum(dim=1) / lengths[:, None])


def packed_lstm() -> Network:
    def inputs(size: Size) -> Inputs:
        return _steps(size) | {"lengths": torch.randint(3, size.length + 1, (size.rows,))}

    return Network(PackedLstm(), inputs, ("steps",))


def gru() -> Network:
    return Network(LastStep(nn.GRU(64, 320, 2, batch_first=True), 3), normal("window", 100, 64))


def one_layer(name: str) -> Network:
    """Takes a cell and its units, as in "lstm-512"."""
    cell, units = name.split("-")
    layer = {"lstm": nn.LSTM, "gru": nn.GRU}[cell](64, int(units), batch_first=True)
    return Network(LastStep(layer, 3), normal("window", 100, 64))
