"""The Transformer. It computes in the precision of its input, and keeps its weights in float32."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from thawline_plugins.neural.running import Hardware
from thawline_plugins.sequential.gaps import BUCKETS
from thawline_plugins.sequential.options import SequentialOptions

Drop = Callable[[Tensor], Tensor]

_MASKED_LOGIT = -1e4
_DISTANCE_SCALE = 4  # lets attention's preference for distances be learnt faster than the rest


class Dropout:
    """Cuts masks from one that is drawn once: on a CPU, drawing costs more than the layers do."""

    def __init__(self, rate: float, size: int, hardware: Hardware) -> None:
        self._pool = ((torch.rand(16 * size) >= rate) / (1 - rate)).to(*hardware)

    def __call__(self, x: Tensor) -> Tensor:
        start = int(torch.randint(len(self._pool) - x.numel(), ()))
        return x * self._pool[start : start + x.numel()].view(x.shape)


class Block(nn.Module):
    def __init__(self, options: SequentialOptions) -> None:
        super().__init__()
        width, self.heads = options.width, options.heads
        self.width, self.head_width = width, width // options.heads
        # Query, key, value and output, then the feed-forward layer's two halves up and two down.
        # As one stack of squares, they take one call of the optimiser.
        squares = torch.randn(8, width, width) * width**-0.5
        squares[[3, 6, 7]] = 0
        self.squares = nn.Parameter(squares)
        distances = torch.arange(1 - options.window, options.window).abs()
        slopes = torch.linspace(1.5, 0.5, self.heads)[:, None] / _DISTANCE_SCALE
        self.by_distance = nn.Parameter(-slopes * distances.log1p())

    def forward(self, x: Tensor, bias: Tensor, drop: Drop, last_only: bool = False) -> Tensor:
        query, key, value, output, *feed = self.squares.to(x.dtype).unbind()
        read = query_input = _layer_norm(x, self.width)
        if last_only:
            x, query_input = x[:, -1:], read[:, -1:]
        queries = self._split_heads(query_input @ (query * self.head_width**-0.5))
        scores = queries @ self._split_heads(read @ key).transpose(2, 3) + bias
        # On a CPU, softmax is several times quicker in float32.
        mixed = scores.float().softmax(-1).to(x.dtype) @ self._split_heads(read @ value)
        x = x + drop(mixed.transpose(1, 2).reshape(_windows(x), -1, self.width) @ output)
        inner = functional.silu(_layer_norm(x, self.width) @ torch.cat(feed[:2], 1))
        return x + drop(inner @ torch.cat(feed[2:]))

    def _split_heads(self, x: Tensor) -> Tensor:
        return x.view(_windows(x), -1, self.heads, self.head_width).transpose(1, 2)


class Transformer(nn.Module):
    """Item vectors have one more number than `width`: the item's bias."""

    def __init__(self, options: SequentialOptions) -> None:
        super().__init__()
        self.options = options
        self.blocks = [Block(options) for _ in range(options.blocks)]
        for number, block in enumerate(self.blocks):
            self.add_module(f"block{number}", block)
        self.by_gap = nn.Parameter(torch.zeros(BUCKETS, options.width))
        self.hidden_item = nn.Parameter(torch.randn(options.width + 1))
        self.gain = nn.Parameter(torch.ones(options.width))
        self.shift = nn.Parameter(torch.zeros(options.width))

    def forward(self, vectors: Tensor, gaps: Tensor, users: Tensor, drop: Drop) -> Tensor:
        """A user vector at each step of each window. `gaps` lead up to the event to predict."""
        other_user = ((users[:, :, None] != users[:, None]).to(vectors.dtype) * _MASKED_LOGIT)[
            :, None
        ]
        x = self.embed(vectors, gaps, drop)
        for block, bias in zip(self.blocks, self.biases(), strict=True):
            x = block(x, bias.to(x.dtype) + other_user, drop)
        return self.finish(x)

    def embed(self, vectors: Tensor, gaps: Tensor, drop: Drop) -> Tensor:
        items = _layer_norm(vectors[..., :-1], self.options.width)
        return drop(items) + functional.embedding(gaps, self.by_gap).to(items.dtype)

    def biases(self) -> list[Tensor]:
        """For each block: heads × steps × steps."""
        steps = torch.arange(self.options.window, device=self.gain.device)
        back = steps[:, None] - steps
        future = 0 if self.options.masked else _MASKED_LOGIT * (back < 0)
        tables = (_DISTANCE_SCALE * block.by_distance for block in self.blocks)
        return [table[:, back + len(steps) - 1] + future for table in tables]

    def finish(self, x: Tensor) -> Tensor:
        x = _layer_norm(x, self.options.width) * self.gain.to(x.dtype) + self.shift.to(x.dtype)
        return torch.cat((x, torch.ones_like(x[..., :1])), -1)


def _layer_norm(x: Tensor, width: int) -> Tensor:
    return functional.layer_norm(x, (width,))


def _windows(x: Tensor) -> int:
    """A plain number, which an export takes as fixed."""
    return int(x.shape[0])
