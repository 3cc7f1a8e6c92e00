"""Self-training: a teacher labels a site's images, and its student learns from augmented crops of them.

The teacher is the moving average of the student's weights, and it labels the images again before every epoch.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from rayscreen.detection.config import SelfTraining
from rayscreen.detection.data.examples import Example
from rayscreen.detection.inference import detect
from rayscreen.detection.models.detector import Detector


@torch.no_grad()
def pseudo_labelled(example: Example, teacher: Detector, settings: SelfTraining, zooms: Sequence[float]) -> Example:
    """Return the example with the teacher's confident boxes as its labels, and its doubtful ones as regions to ignore.

    The site's images may hold threats, so a weak detection must not be taught as background. `zooms` are those
    of the coarser views, for objects that are longer than a training crop.
    """
    device = next(teacher.parameters()).device

    def network(image: np.ndarray) -> list[np.ndarray]:
        return [output.cpu().numpy() for output in teacher(torch.from_numpy(image).to(device))]

    found = detect(network, [example.view(), *map(example.view, zooms)], teacher.pad_value)
    found = found[found.scores >= settings.doubtful].distinct(0.6)
    classes = np.where(found.scores >= settings.confident, found.classes, -1)
    return replace(example, xyxy=found.xyxy, classes=classes, angles=np.full(len(found), np.nan))
