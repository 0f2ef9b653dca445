"""PyTorch on the GPU, from pinned float32 input to pinned output."""

import inspect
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
        self._inputs = inputs  # A graph holds only their addresses.

    def _call(self, _: object) -> None:
        self._launch()
        self._stream.synchronize()

    def scores(self) -> Array:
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


def pytorch_peers(module: nn.Module, feed: Feed, in_half: bool) -> dict[str, HostToHost]:
    if not torch.cuda.is_available():
        raise BenchError("this PyTorch finds no GPU; install a build of it for CUDA")
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False

    names = list(inspect.signature(module.forward).parameters) if len(feed) > 1 else list(feed)
    inputs = [torch.from_numpy(feed[name]).pin_memory() for name in names]
    module = (InHalf(module) if in_half else module).cuda()
    peers = {
        "PyTorch eager": HostToHost(module, inputs, graphed=False),
        "PyTorch graphed": HostToHost(module, inputs, graphed=True),
    }
    # The compiler leaves a recurrent layer to cuDNN, as the other two do.
    if not any(isinstance(layer, nn.RNNBase) for layer in module.modules()):
        torch.compiler.reset()  # It gives up on a function that it has compiled for many shapes.
        compiled = torch.compile(module, dynamic=False)
        peers["PyTorch compiled"] = HostToHost(compiled, inputs, graphed=True)
    return peers
