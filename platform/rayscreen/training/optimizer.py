"""The optimiser, with a parameter group for each learning rate."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from rayscreen.errors import require, some
from rayscreen.training.schedule import Schedule

State = dict[int, dict[str, Tensor]]  # by a parameter's place in `module.parameters()`, whatever its group

_LEAST_SIDE = 32  # of a weight that Muon trains, which leaves out depthwise kernels, a stem and the last layers
_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # the coefficients of Jordan et al.'s iteration
_ADAM_RMS = 0.2  # the size of AdamW's typical update, which Muon's is scaled to, so that both take one rate


def orthogonalised(matrix: Tensor) -> Tensor:
    """Return the matrix with all but its smallest singular values moved near to 1.

    The Newton-Schulz iteration runs on the smaller Gram matrix, in float32. PyTorch's own Muon takes no convolutions,
    and works in bfloat16, which most CPUs only emulate.
    """
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    (first, second, third), matrix = _NEWTON_SCHULZ, matrix / (matrix.norm() + 1e-7)
    gram, product = matrix @ matrix.T, torch.eye(len(matrix), device=matrix.device)
    for steps_left in reversed(range(5)):
        factor = torch.addmm(gram, gram, gram, beta=second, alpha=third)
        factor.diagonal().add_(first)
        product = factor @ product
        gram = factor @ gram @ factor if steps_left else gram
    return product @ matrix


class Optimizer(torch.optim.AdamW):
    """AdamW, with Muon on request for large weights. Modules in `learning_rate_scales` get multiples of the rate."""

    def __init__(self, module: nn.Module, schedule: Schedule) -> None:
        scales, groups = schedule.learning_rate_scales, defaultdict(list)
        paths = {parameter: f".{name}." for name, parameter in module.named_parameters()}
        for name in scales:
            known = sorted(
                {part for path in paths.values() for part in path.split(".")[1:-2][:3] if part.isidentifier()}
            )
            message = f"learning_rate_scales names {name!r}, but the network's modules are {some(known, 20)}"
            require(any(f".{name}." in path for path in paths.values()), message)
        for parameter, path in paths.items():
            ends = {name: path.rindex(f".{name}.") + len(name) for name in scales if f".{name}." in path}
            groups[scales[max(ends, key=ends.__getitem__)] if ends else 1.0].append(parameter)  # The innermost wins.
        for parameter in groups.get(0, ()):
            parameter.requires_grad_(False)  # which saves their share of the backward pass
        super().__init__(
            [{"params": parameters, "scale": scale} for scale, parameters in groups.items()],
            weight_decay=schedule.weight_decay,
            fused=True,
        )
        self._parameters, self._muon = list(paths), schedule.optimizer == "muon"

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Update the weights. The gradients of Muon's are set aside meanwhile, so that AdamW passes them over."""
        overflowed, scale = (getattr(self, name, None) for name in ("found_inf", "grad_scale"))  # from a GradScaler
        for group in self.param_groups if self._muon and not overflowed else ():
            for weight in group["params"]:
                if weight.grad is not None and _is_large(weight):
                    self._muon_step(weight, weight.grad if scale is None else weight.grad / scale, group)
        set_aside = {weight: weight.grad for weight in self._parameters if self._muon and _is_large(weight)}
        for weight in set_aside:
            weight.grad = None
        super().step()
        for weight, gradient in set_aside.items():
            weight.grad = gradient

    def _muon_step(self, weight: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        if not (state := self.state[weight]):
            state["momentum"] = torch.zeros_like(weight)
        ahead = gradient.lerp(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)  # Nesterov's
        update = orthogonalised(ahead.flatten(1))
        weight.mul_(1 - group["lr"] * group["weight_decay"])
        weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * _ADAM_RMS * max(update.shape) ** 0.5)

    def set_rate(self, rate: float) -> None:
        """Set the learning rate of every group, each at its own scale."""
        for group in self.param_groups:
            group["lr"] = rate * group["scale"]

    def saved(self) -> State:
        """Return the moments and step counts, for a checkpoint."""
        return {at: self.state[parameter] for at, parameter in enumerate(self._parameters) if parameter in self.state}

    def restore(self, state: State) -> None:
        """Load a checkpoint's state into each parameter's own memory layout, which the fused step relies on."""
        for at, saved in state.items():
            parameter = self._parameters[at]
            self.state[parameter] = {
                name: value.to(parameter.device) if name == "step" else torch.empty_like(parameter).copy_(value)
                for name, value in saved.items()
            }


def _is_large(weight: Tensor) -> bool:
    return weight.ndim > 1 and min(weight.shape[:2]) >= _LEAST_SIDE
