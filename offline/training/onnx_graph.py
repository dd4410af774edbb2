"""From a PyTorch module to the graph of a model file."""

import logging
import warnings
from collections.abc import Sequence

import onnx
import torch
from torch import Tensor, nn

from harken.engines.model import CAM, LFBE, NEXT

OPSET = 18


def to_graph(
    module: nn.Module,
    lfbe: Tensor,
    state: list[Tensor],
    any_length: bool = False,
    named: Sequence[str] = (),
) -> onnx.ModelProto:
    """`module(lfbe, state)` gives the CAM, the next state, and then the tensors to be `named`.

    Those are no outputs of the graph, so a step never pays for them.
    """
    names = [f"state_{i}" for i in range(len(state))]
    free = torch.export.Dim.DYNAMIC
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the exporter's own deprecations
        program = torch.onnx.export(
            module.eval(),
            (lfbe, state),
            input_names=[LFBE, *names],
            output_names=[CAM, *(NEXT + name for name in names), *named],
            dynamic_shapes=(
                {0: free, 2: free} if any_length else {0: free},
                [{0: free}] * len(state),
            ),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    proto: onnx.ModelProto = program.model_proto
    del proto.graph.output[1 + len(state) :]
    _tidy(proto.graph, any_length)
    return proto


def _tidy(graph: onnx.GraphProto, any_length: bool) -> None:
    """Name the free axes, and drop the exporter's notes, which hold paths of this machine."""
    del graph.value_info[:]
    del graph.metadata_props[:]
    for parts in (graph.node, graph.input, graph.output, graph.initializer):
        for part in parts:
            del part.metadata_props[:]
    for tensor in (*graph.input, *graph.output):
        axes = tensor.type.tensor_type.shape.dim
        axes[0].dim_param = "batch"
        if any_length and tensor.name == LFBE:
            axes[2].dim_param = "frames"
        elif any_length and tensor.name == CAM:
            axes[1].dim_param = "columns"
