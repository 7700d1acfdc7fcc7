"""The linear maps as one operator of PyTorch, which autograd and torch.compile know. Imported only for tensors."""

from collections.abc import Mapping
from typing import Any, NoReturn

import torch

from ._arrays import real_tensor
from ._scan import Scan

PAIRS = [("forward", "transposed"), ("fbp", "fbp_transposed")]
TRANSPOSES = {**dict(PAIRS), **{second: first for first, second in PAIRS}}


@torch.library.custom_op("tomobatch::linear_map", mutates_args=())
def linear_map(values: torch.Tensor, scan: str, name: str, options: str) -> torch.Tensor:
    pairs = dict(line.split("=", 1) for line in options.splitlines())
    result: torch.Tensor = Scan.from_text(scan).run(name, values, pairs)[0]
    return result


def shaped_result(values: torch.Tensor, scan: str, name: str, options: str) -> torch.Tensor:
    return values.new_empty(Scan.from_text(scan).result_shape(name, values.shape))


def keep_arguments(ctx: Any, inputs: tuple[torch.Tensor, str, str, str], output: torch.Tensor) -> None:
    ctx.arguments = inputs[1:]


def apply_transpose(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None, None]:
    scan, name, options = ctx.arguments
    return linear_map(gradient, scan, TRANSPOSES[name], options), None, None, None


linear_map.register_fake(shaped_result)
linear_map.register_autograd(apply_transpose, setup_context=keep_arguments)


def is_followed(values: torch.Tensor) -> bool:
    return torch.compiler.is_compiling() or (values.requires_grad and torch.is_grad_enabled())


def apply(scan: Scan, name: str, values: torch.Tensor, options: Mapping[str, object]) -> torch.Tensor:
    scan.result_shape(name, values.shape)
    lines = "\n".join([f"{key}={value}" for key, value in options.items() if value is not None])
    result: torch.Tensor = linear_map(real_tensor(values), scan.text, name, lines)
    return result


class WithoutGradient(torch.autograd.Function):
    """Ties a result to its inputs, so that a backward pass through it fails, and does not leave them out in silence."""

    @staticmethod
    def forward(ctx: Any, name: str, result: torch.Tensor, *inputs: torch.Tensor) -> torch.Tensor:
        ctx.stage = name
        ctx.mark_dirty(result)
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> NoReturn:
        raise RuntimeError(f"tomobatch.{ctx.stage} is not differentiable. Detach its input or its result")


def without_gradient(name: str, result: torch.Tensor, inputs: list[Any]) -> Any:
    followed = [own for own in inputs if isinstance(own, torch.Tensor) and is_followed(own)]
    return WithoutGradient.apply(name, result, *followed) if followed else result
