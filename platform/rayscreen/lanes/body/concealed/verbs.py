"""`screen`, `evaluate` and `calibrate` for a model of single body images."""

from collections.abc import Sequence

from rayscreen.artifacts.folder import ModelFolder
from rayscreen.detection.data.sets import labelled_images
from rayscreen.detection.evaluation import Audit, calibrate_on, evaluate_boxes
from rayscreen.detection.screen import ImageScreening
from rayscreen.engine.calibration import Recalibrated, Target
from rayscreen.engine.executor import Executor
from rayscreen.engine.outcomes import Evaluation
from rayscreen.lanes.body.concealed.screener import ConcealedScreener


class ConcealedScreening(ImageScreening):
    """Screens body images. A table of findings gives the zone of each."""

    further_columns = ("zone",)


def evaluate(
    model: ModelFolder,
    data: str,
    executor: Executor,
    *,
    out: str | None = None,
    overwrite: bool = False,
    threshold: float | None = None,
    clear: Sequence[str] = (),
    classes: Sequence[str] = (),
) -> Evaluation:
    """Measure a model on body images with boxes. Its report shows none of them."""
    screener = ConcealedScreener(model, threshold=threshold, allow_unproven=True)
    return evaluate_boxes(screener, labelled_images(data, clear, classes), Audit(), executor, out, overwrite)


def calibrate(
    screener: ConcealedScreener,
    data: str,
    target: Target,
    executor: Executor,
    *,
    clear: Sequence[str] = (),
    classes: Sequence[str] = (),
) -> Recalibrated:
    """Return the threshold that meets a target on body images with boxes."""
    return calibrate_on(screener, labelled_images(data, clear, classes), target, executor)
