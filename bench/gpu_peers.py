"""PyTorch on the GPU, from pinned float32 input to pinned output."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from bench.model import Array, BenchError, Feed
from bench.timing import Contender, Timing, python_contender

WARM_UP_CALLS = 3


class HostToHost:
    """With `graphed`, one CUDA graph holds the kernels and the copies."""

    @torch.no_grad()
    def __init__(self, forward: Callable[..., Tensor], inputs: list[Tensor], graphed: bool) -> None:
        self._stream = torch.cuda.Stream()
        with torch.cuda.stream(self._stream):
            self._output = forward(*(each.cuda() for each in inputs)).cpu().pin_memory()

            def step() -> None:
                result = forward(*(each.cuda(non_blocking=True) for each in inputs))
                self._output.copy_(result, non_blocking=True)

            for _ in range(WARM_UP_CALLS):
                step()
            self._stream.synchronize()
            self._launch: Callable[[], None] = step
            if graphed:
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, stream=self._stream):
                    step()
                self._launch = graph.replay
        self._inputs = inputs  # A graph holds only their addresses, and those of the weights.
        self._forward = forward

    def _call(self, _: object) -> None:
        self._launch()
        self._stream.synchronize()

    def scores(self, *inputs: Array) -> Array:
        """For these inputs, or else for the last."""
        for pinned, values in zip(self._inputs, inputs, strict=False):
            pinned.copy_(torch.from_numpy(values))
        self._output.fill_(torch.nan)
        with torch.no_grad(), torch.cuda.stream(self._stream):
            self._call(None)
        scores: Array = self._output.numpy().copy()
        return scores

    def contender(self) -> Contender:
        calls = python_contender(self._call, [None])

        def time_calls(seconds: float) -> Timing:
            with torch.no_grad(), torch.cuda.stream(self._stream):
                return calls(seconds)

        return time_calls


class InHalf(nn.Module):
    """Takes and gives float32, as Tael does, and computes in float16."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner.half()

    def forward(self, *inputs: Tensor) -> Tensor:
        result: Tensor = self.inner(*(x.half() if x.is_floating_point() else x for x in inputs))
        return result.float()


class TickByTick(nn.Module):
    """An LSTM and its head, one step in a call, with the state kept on the GPU."""

    def __init__(self, lstm: nn.LSTM, head: nn.Module) -> None:
        super().__init__()
        self.head = head
        self.layers = nn.ModuleList()
        for from_input, from_state, bias, other_bias in lstm.all_weights:
            weight = torch.cat([from_input, from_state], 1)
            layer = nn.Linear(weight.shape[1], weight.shape[0])
            layer.load_state_dict({"weight": weight, "bias": bias + other_bias})
            self.layers.append(layer)
        self.state = nn.Buffer(torch.zeros(lstm.num_layers, 2, 1, lstm.hidden_size))

    def forward(self, x: Tensor) -> Tensor:
        states = []
        for layer, (hidden, cell) in zip(self.layers, self.state, strict=True):
            admit, keep, new, emit = layer(torch.cat([x, hidden], 1)).chunk(4, 1)
            cell = keep.sigmoid() * cell + admit.sigmoid() * new.tanh()
            x = emit.sigmoid() * cell.tanh()
            states.append(torch.stack([x, cell]))
        self.state.copy_(torch.stack(states))
        result: Tensor = self.head(x)
        return result

    def forget(self) -> None:
        self.state.zero_()
        torch.cuda.synchronize()


EAGER, GRAPHED, COMPILED = "PyTorch eager", "PyTorch graphed", "PyTorch compiled"


def on_device(module: nn.Module, in_half: bool) -> nn.Module:
    """Converts the module itself, and not a copy."""
    if not torch.cuda.is_available():
        raise BenchError("this PyTorch finds no GPU; install a build of it for CUDA")
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    return (InHalf(module) if in_half else module).cuda()


def pytorch_peer(name: str, module: nn.Module, feed: Feed) -> HostToHost:
    """Takes a module that is on the device, and its inputs in their order."""
    if name == COMPILED:
        # The compiler leaves a recurrent layer to cuDNN. It gives up on a function that it has
        # compiled for many shapes.
        torch.compiler.reset()
        module = torch.compile(module, dynamic=False)
    inputs = [torch.from_numpy(values).pin_memory() for values in feed.values()]
    peer: HostToHost = HostToHost(module, inputs, graphed=name != EAGER)
    return peer


def pytorch_peers(module: nn.Module, feed: Feed, in_half: bool) -> dict[str, HostToHost]:
    module = on_device(module, in_half)
    return {name: pytorch_peer(name, module, feed) for name in (EAGER, GRAPHED, COMPILED)}
