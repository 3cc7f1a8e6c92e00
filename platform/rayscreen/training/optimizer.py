"""The optimiser, with a parameter group for each learning rate."""

from collections import defaultdict

import torch
from torch import Tensor, nn

from rayscreen.errors import require, some
from rayscreen.training.schedule import Schedule

State = dict[int, dict[str, Tensor]]  # by a parameter's place in `module.parameters()`, whatever its group


class Optimizer(torch.optim.AdamW):
    """AdamW, in which the modules that `learning_rate_scales` names learn at a multiple of the schedule's rate."""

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
        self._parameters = list(paths)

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
            moments = {name: torch.empty_like(parameter).copy_(saved[name]) for name in ("exp_avg", "exp_avg_sq")}
            self.state[parameter] = moments | {"step": saved["step"].to(parameter.device)}
