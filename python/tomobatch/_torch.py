"""The linear maps for autograd, torch.func and torch.compile. Imported only for tensors."""

import gc
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import torch
from torch.autograd import forward_ad

from ._arrays import real_tensor
from ._scan import Scan

PAIRS = [("forward", "transposed"), ("fbp", "fbp_transposed")]
TRANSPOSES = {**dict(PAIRS), **{second: first for first, second in PAIRS}}


@torch.library.custom_op("tomobatch::linear_map", mutates_args=(), tags=[torch.Tag.cudagraph_unsafe])
def linear_map(values: torch.Tensor, scan: str, name: str, options: str) -> torch.Tensor:
    pairs = dict(pair.split("=", 1) for pair in options.split(";") if pair)
    result: torch.Tensor = Scan.from_text(scan).run(name, values, pairs)[0]
    return result


def shaped_result(values: torch.Tensor, scan: str, name: str, options: str) -> torch.Tensor:
    return values.new_empty(Scan.from_text(scan).result_shape(name, values.shape))


def keep_arguments(ctx: Any, inputs: tuple[torch.Tensor, str, str, str], output: torch.Tensor) -> None:
    ctx.arguments = inputs[1:]


def apply_transpose(
    ctx: Any, gradient: torch.Tensor, by: Callable[..., Any] = linear_map
) -> tuple[Any, None, None, None]:
    scan, name, options = ctx.arguments
    return by(gradient, scan, TRANSPOSES[name], options), None, None, None


linear_map.register_fake(shaped_result)
linear_map.register_autograd(apply_transpose, setup_context=keep_arguments)


class LinearMap(torch.autograd.Function):
    """For torch.func and tracers. An operator alone would drop a tangent in silence, and torch.func would refuse it."""

    setup_context = staticmethod(keep_arguments)

    @staticmethod
    def forward(values: torch.Tensor, scan: str, name: str, options: str) -> Any:
        return linear_map(values, scan, name, options)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        return apply_transpose(ctx, gradients[0], LinearMap.apply)

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor) -> Any:
        return LinearMap.apply(tangents[0], *ctx.arguments)

    @staticmethod
    def vmap(info: Any, axes: tuple[int, ...], *inputs: Any) -> tuple[torch.Tensor, int]:
        values = inputs[0].movedim(axes[0], 0)
        if values.ndim > 3:
            return LinearMap.apply(values, *inputs[1:]), 0
        # The axis of size 1 keeps a roll from taking the batch for the rows of one frame.
        return LinearMap.apply(values[:, None], *inputs[1:])[:, 0], 0


class DirectMap(torch.autograd.Function):
    """For plain tensors. An operator, and a Function that torch.func takes, each cost more than a small projection."""

    @staticmethod
    def forward(ctx: Any, values: torch.Tensor, scan: Scan, name: str, options: Mapping[str, object]) -> Any:
        ctx.arguments = scan, name, options
        return scan.run(name, values, options)[0]

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        scan, name, options = ctx.arguments
        return apply(scan, TRANSPOSES[name], gradients[0], options), None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor) -> Any:
        scan, name, options = ctx.arguments
        return apply(scan, name, tangents[0], options)


def is_plain(values: torch.Tensor) -> bool:
    """Whether it has values in memory, and nothing traces or transforms what is done with them."""
    return (
        type(values) in (torch.Tensor, torch.nn.Parameter)
        and torch._C._has_storage(values)
        and not (values.is_meta or values._is_zerotensor())
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._len_torch_dispatch_stack()
        and not torch._C._is_tracing()
    )


def apply(scan: Scan, name: str, values: torch.Tensor, options: Mapping[str, object]) -> Any:
    given = {key: value for key, value in options.items() if value is not None} if options else options
    is_compiling = torch.compiler.is_compiling()
    if not is_compiling and is_plain(values):
        if (values.requires_grad and torch.is_grad_enabled()) or forward_ad._current_level >= 0:
            return DirectMap.apply(real_tensor(values), scan, name, given)
        return scan.run(name, values, given)[0]
    scan.result_shape(name, values.shape)
    # On one line, since PyTorch 2.11 copies an operator's arguments into a comment of the code that it generates.
    pairs = ";".join([f"{key}={value}" for key, value in given.items()])
    return (linear_map if is_compiling else LinearMap.apply)(real_tensor(values), scan.text, name, pairs)


class WithoutGradient(torch.autograd.Function):
    """Ties a result to its inputs, so that a backward pass through it fails, and does not leave them out in silence."""

    @staticmethod
    def forward(ctx: Any, name: str, result: torch.Tensor, *inputs: torch.Tensor) -> torch.Tensor:
        ctx.stage = name
        ctx.mark_dirty(result)
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> NoReturn:
        when = " with a callback or records" if ctx.stage == "fbp" else ""
        raise RuntimeError(f"tomobatch.{ctx.stage} is not differentiable{when}. Detach its input or its result")

    jvp = backward


@torch.compiler.disable  # type: ignore[untyped-decorator]
def without_gradient(name: str, solve: Callable[[], Any], inputs: list[Any]) -> Any:
    return WithoutGradient.apply(name, solve(), *[own for own in inputs if isinstance(own, torch.Tensor)])


# PyTorch's own imports leave cycles that hold the frames of the first call, and so its projector's memory.
gc.collect()
