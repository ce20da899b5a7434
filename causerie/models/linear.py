"""Matrix products through oneDNN where that beats torch's default CPU library.

MKL runs at half speed or less on AMD processors. The choice depends only on the hardware and the shapes,
never on a timing, so that a resumed run computes exactly what an unbroken one does.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
_WIDE_VECTORS = torch.backends.cpu.get_cpu_capability() == "AVX512"
# Below this many multiply-adds, oneDNN's fixed cost for a call outweighs its speed.
_LEAST_WORK = 2**20
# With AVX2 alone, oneDNN wins only for a few rows.
_FEW_ROWS = 8


def _suits_onednn(inputs: Tensor, weight: Tensor) -> bool:
    return (
        _HAS_ONEDNN
        and inputs.numel() * weight.shape[0] >= _LEAST_WORK
        and inputs.is_cpu
        and inputs.dtype == weight.dtype == torch.float32
        and (_WIDE_VECTORS or inputs.numel() <= _FEW_ROWS * inputs.shape[-1])
        and bool(torch.backends.mkldnn.enabled)
        and not torch.is_autocast_enabled("cpu")
    )


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`inputs @ weight.T + bias`, with no gradient."""
    if _suits_onednn(inputs, weight):
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return functional.linear(inputs, weight, bias)


def weight_gradient(output_gradient: Tensor, inputs: Tensor) -> Tensor:
    """`output_gradient.T @ inputs`, for (rows, out) and (rows, in)."""
    # oneDNN copies a transposed left operand, so the smaller one goes on the left.
    if output_gradient.shape[1] > inputs.shape[1] and _suits_onednn(inputs.T, output_gradient.T):
        return product(inputs.T, output_gradient.T).T
    return product(output_gradient.T, inputs.T)


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(inputs, weight)
        return product(inputs, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = context.saved_tensors
        wants_inputs, wants_weight, wants_bias = context.needs_input_grad
        flat = gradient.reshape(-1, gradient.shape[-1])
        return (
            product(gradient, weight.T) if wants_inputs else None,
            weight_gradient(flat, inputs.reshape(-1, inputs.shape[-1])) if wants_weight else None,
            flat.sum(0) if wants_bias else None,
        )


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """The same as `torch.nn.functional.linear`."""
    if not torch.is_grad_enabled():
        return product(inputs, weight, bias)
    if _suits_onednn(inputs, weight):
        return _OneDnnLinear.apply(inputs, weight, bias)
    return functional.linear(inputs, weight, bias)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
