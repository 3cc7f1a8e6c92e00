"""Muon, against PyTorch's own, which takes only matrices."""

import copy

import pytest
import torch

from rayscreen.training.optimizer import Optimizer, orthogonalised
from rayscreen.training.schedule import Schedule

SCHEDULE = Schedule(epochs=1, batch_size=2, learning_rate=0.01, weight_decay=0.1, optimizer="muon")


@pytest.mark.parametrize("shape", [(40, 200), (200, 40)])
def test_orthogonalising_keeps_the_singular_vectors_and_brings_the_values_near_one(shape):
    matrix = 7 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalised(matrix) @ right.T
    assert torch.allclose(values, values.diag().diag(), atol=1e-3) and (values.diag() - 0.92).abs().max() < 0.3


def test_large_weights_move_as_in_pytorchs_muon_the_rest_as_in_adamw_and_both_resume():
    torch.manual_seed(0)
    ours = torch.nn.Conv2d(32, 48, 2)
    start, weight, bias = (
        ours.weight.detach().clone(),
        ours.weight.detach().flatten(1).clone(),
        ours.bias.detach().clone(),
    )
    references = [
        torch.optim.Muon([weight], 0.01, 0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([bias], 0.01, weight_decay=0.1),
    ]
    saved = {}
    for _ in range(3):
        (optimizer := Optimizer(ours, SCHEDULE)).restore(saved)
        optimizer.set_rate(0.01)
        ours.weight.grad, ours.bias.grad = torch.randn_like(start), torch.randn(48)
        weight.grad, bias.grad = ours.weight.grad.flatten(1).clone(), ours.bias.grad.clone()
        for each in (optimizer, *references):
            each.step()
        saved = copy.deepcopy(optimizer.saved())
    assert (ours.weight.flatten(1) - weight).norm() < 0.05 * (start.flatten(1) - weight).norm()
    assert torch.allclose(ours.bias, bias, atol=1e-6)


def test_a_step_that_overflowed_in_float16_changes_nothing():
    layer, scaler = torch.nn.Linear(32, 32), torch.amp.GradScaler("cpu")
    optimizer, before = Optimizer(layer, SCHEDULE), layer.weight.detach().clone()
    scaler.scale(layer(torch.full((1, 32), torch.inf)).sum()).backward()
    scaler.step(optimizer)
    assert torch.equal(layer.weight, before)
