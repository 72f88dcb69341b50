"""The network as an ONNX graph for one history."""

import copy
import io
import warnings

import torch
from torch import Tensor, nn

from thawline.plugin import Ints
from thawline_plugins.sequential.network import Transformer


class _OneHistory(nn.Module):
    """Takes each event's item vector and the gap after it, and returns the user's vector."""

    def __init__(self, network: Transformer) -> None:
        super().__init__()
        self.network, self.biases = network, network.biases()

    def forward(self, vectors: Tensor, gaps: Tensor) -> Tensor:
        network, keep = self.network, nn.Identity()
        if network.options.masked:
            window = network.options.window
            vectors = torch.cat((vectors, network.hidden_item[None]))[-window:]
            gaps = torch.cat((torch.zeros(1, dtype=gaps.dtype), gaps))[-window:]
        x, steps = network.embed(vectors, gaps, keep)[None], gaps.shape[0]
        for block, bias in zip(network.blocks[:-1], self.biases, strict=False):
            x = block(x, bias[:, :steps, :steps], keep)
        x = network.blocks[-1](x, self.biases[-1][:, -1:][..., -steps:], keep, last_only=True)
        return network.finish(x).view(-1)


def export(network: Transformer, nearest_trained: Ints) -> bytes:
    """A gap bucket that was rare in training gets the embedding of the nearest common one."""
    network = copy.deepcopy(network).cpu().requires_grad_(False)
    network.by_gap.copy_(network.by_gap[nearest_trained])
    example = torch.zeros(2, network.options.width + 1), torch.zeros(2, dtype=torch.int64)
    with io.BytesIO() as file, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _OneHistory(network),
            example,
            file,  # type: ignore[arg-type]
            input_names=["vectors", "gaps"],
            output_names=["user"],
            dynamic_axes={"vectors": {0: "steps"}, "gaps": {0: "steps"}},
            opset_version=17,
            dynamo=False,  # the newer exporter takes longer than a small log's whole training
        )
        return file.getvalue()
