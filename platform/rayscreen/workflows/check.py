"""`check`: what a data set holds, and what is wrong with it."""

from rayscreen.annotations.reading import NoAnnotations, read_boxes
from rayscreen.body.scans.discovery import holds_scans
from rayscreen.body.zones.store import CropStore
from rayscreen.io.images import find_images, is_image
from rayscreen.workflows.body.check import check_scans
from rayscreen.workflows.detection.check import check_boxes, check_images
from rayscreen.workflows.outcomes import Checked


def check(data: str, labels: str | None = None) -> Checked:
    if labels or CropStore.is_at(data) or holds_scans(data, frames=False):
        return check_scans(data, labels)
    try:
        return check_boxes(read_boxes(data))
    except NoAnnotations as error:
        if holds_scans(data, frames=True):
            return check_scans(data, labels)
        if error.damaged or not any(map(is_image, find_images([data]))):
            raise
        return check_images(data)
