"""`screen` and `evaluate` for a model of single body images."""

from functools import partial

from rayscreen.detection.evaluation import Audit, evaluate_images
from rayscreen.detection.screen import ImageScreening
from rayscreen.lanes.body.concealed.screener import ConcealedScreener


class ConcealedScreening(ImageScreening):
    """Screens body images. A table of findings gives the zone of each."""

    further_columns = ("zone",)


evaluate = partial(evaluate_images, ConcealedScreener, Audit())  # Its report shows none of the images.
