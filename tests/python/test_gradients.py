import copy
import gc

import pytest
import tomobatch
import torch
from scans import GEOMETRIES, error, noise, projector, with_rows
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MAPS = {
    "forward": lambda A, x: A(x),
    "transposed": lambda A, p: A.T(p),
    "fbp": tomobatch.fbp,
    "padded fbp": lambda A, p: tomobatch.fbp(A, p, filter="cosine", pad=5),
}


@pytest.mark.parametrize("name", GEOMETRIES)
@pytest.mark.parametrize("kind", MAPS)
def test_a_gradient_is_the_change_that_each_value_makes(device, name, kind):
    A = projector(name, precision="float32")
    shape = (2, *with_rows(A.volume_shape if kind == "forward" else A.scan_shape))
    values = noise(shape, device).requires_grad_()
    result = MAPS[kind](A, values)
    weights = (noise(result.shape, device, 1) - 0.5).requires_grad_()
    [gradient] = torch.autograd.grad(result, values, weights, create_graph=True)

    # All maps are linear, so a change may have any size. The corners are where interpolation ends.
    changes = [noise(shape, device, seed) - 0.5 for seed in (2, 3)]
    for place in [(0, 0, 0, 0), (1, -1, -1, -1), (1, shape[1] // 2, 3, 0), (0, shape[1] // 2, 5, shape[3] // 2)]:
        changes.append(torch.zeros(shape, device=device))
        changes[-1][place] = 1
    for change in changes:
        made = MAPS[kind](A, change).double()
        difference = (made * weights).sum() - (gradient.double() * change).sum()
        assert abs(difference) <= 2e-4 * made.norm() + 1e-8

    [second] = torch.autograd.grad(gradient, weights, changes[0])
    assert error(second, MAPS[kind](A, changes[0])) < 1e-6


class Step(torch.nn.Module):
    def __init__(self, A):
        super().__init__()
        self.A = A

    def forward(self, scan):
        image = tomobatch.fbp(self.A, scan.sin(), filter="hann", pad=2)
        return (image + 0.01 * self.A.T(scan - self.A(image))).square()


def value_and_gradient(function, scan):
    scan = scan.clone().requires_grad_()
    result = function(scan)
    return result, torch.autograd.grad(result.sum(), scan)[0]


@pytest.mark.parametrize("name", ["fan", "wide cone"])
def test_a_compiled_graph_is_whole_and_gives_the_same(device, name):
    step = Step(projector(name))
    compiled = torch.compile(step, fullgraph=True)
    for batch in (2, 3):
        scan = noise((batch, *step.A.scan_shape), device)
        for got, expected in zip(value_and_gradient(compiled, scan), value_and_gradient(step, scan), strict=True):
            assert error(got, expected) < 1e-3


@pytest.mark.parametrize("name", ["parallel", "leaning"])
def test_tangents_transforms_and_traces_see_the_maps(device, name):
    A = projector(name, precision="float32")
    x, change = noise(A.volume_shape, device), noise((3, *A.volume_shape), device, 1)

    def linear(values):
        return tomobatch.fbp(A, A(values)) + A.T(A(values)) + values

    expected = torch.stack([linear(own) for own in change])
    with forward_ad.dual_level():
        assert error(forward_ad.unpack_dual(linear(forward_ad.make_dual(x, change[0]))).tangent, expected[0]) < 1e-6
        with pytest.raises(RuntimeError, match="cgls is not differentiable"):
            tomobatch.cgls(A, A(forward_ad.make_dual(x, change[0])))
    assert error(torch.vmap(linear, 1)(change.movedim(0, 1)), expected) < 1e-5
    assert error(make_fx(linear)(x)(change[0]), expected[0]) < 1e-6
    gradients = torch.vmap(torch.func.grad(lambda values: A(values).square().sum() / 2))(change)
    assert error(gradients[2], A.T(A(change[2]))) < 1e-5


def test_a_solver_runs_between_compiled_parts(device):
    A = projector("parallel")
    x = noise(A.volume_shape, device)

    def solve(values):
        return tomobatch.sirt(A, A(values + 1), iterations=2) * 2

    assert error(torch.compile(solve, backend="aot_eager")(x), solve(x)) < 1e-6


def test_autocast_hands_over_halves_and_gets_their_gradient(device):
    A = projector("parallel")
    layer = torch.nn.Conv2d(1, 1, 1, device=device)
    x = noise((2, 1, *A.volume_shape), device)
    with torch.autocast(device):
        image = layer(x)
        scan = A(image)
    assert (image.element_size(), scan.dtype) == (2, torch.float32)
    scan.mean().backward()
    assert layer.weight.grad.item() == pytest.approx(A(x).mean().item(), rel=0.02)


def test_an_overflow_reaches_the_gradient(device):
    A = projector("parallel")
    x = noise((2, *A.volume_shape), device).requires_grad_()
    weights = torch.ones(2, *A.scan_shape, device=device)
    weights[1, 3, 14] = torch.inf
    A(x).backward(weights)
    assert x.grad.isfinite().all(dim=(1, 2)).tolist() == [True, False]


def test_a_graph_outlives_its_projector_and_a_module_can_be_copied(device):
    scan = noise((2, 48, 33), device).requires_grad_()
    expected = value_and_gradient(copy.deepcopy(Step(projector("fan"))), scan)[1]
    result = Step(projector("fan"))(scan)
    gc.collect()
    assert torch.equal(torch.autograd.grad(result.sum(), scan)[0], expected)


def test_other_solvers_refuse_a_backward_pass(device):
    A = projector("parallel")
    scan = noise(A.scan_shape, device).requires_grad_()
    result = tomobatch.sirt(A, scan, iterations=2)
    assert torch.equal(result, tomobatch.sirt(A, scan.detach(), iterations=2))
    with pytest.raises(RuntimeError, match="sirt is not differentiable"):
        (result.sum() + scan.sum()).backward()
