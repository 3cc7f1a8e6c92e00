"""Every method of training on a little simulated data, set up as `train` would and stopped before its first step."""

from collections.abc import Mapping
from typing import Any

from rayscreen.engine.local import LOCAL
from rayscreen.engine.run import Run
from rayscreen.errors import InputError
from rayscreen.io import storage
from rayscreen.lanes import find_method, methods
from rayscreen.training.trainer import Fit

_SEED = 7004


def simulate(folder: str, count: int = 6) -> dict[str, str]:
    """Simulate `count` inputs for each lane, or twice as many images, and return the data of each method."""
    data = dict[str, str]()
    for name, (lane, method) in methods().items():
        place = storage.join(folder, name if method.instead else lane.name)
        if place not in data.values():
            are_images = lane.previews or bool(method.instead)
            lane.for_method(name).simulate.load()(place, 2 * count if are_images else count, _SEED, LOCAL)
        data[name] = place
    return data


def first_fit(
    method: str, data: str, out: str, preset: str = "fast", changes: Mapping[str, Any] | None = None, **options: Any
) -> Fit:
    """Return the first fit that a method would train with these options."""
    recipe = find_method(method).recipe.load()(data, Run(out, preset, overwrite=True, changes=changes or {}), **options)
    recipe.prepare()
    return recipe.fits()[0]


def screen_on(device: str) -> str:
    """Run a shipped network on a simulated input on a torch device, and return what was found."""
    from rayscreen.lanes.body.pose.on_device import segment_on

    return segment_on(device)


def sample_fits(folder: str) -> dict[str, Fit | InputError]:
    """Return the first fit of every method on simulated data, or the error that kept it from being made."""
    fits: dict[str, Fit | InputError] = {}
    for method, data in simulate(folder).items():
        try:
            fits[method] = first_fit(method, data, storage.join(folder, f"{method}-run"))
        except InputError as error:
            fits[method] = error
    return fits
