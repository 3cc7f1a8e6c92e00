"""The detectors that are bundled into a carrier model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rayscreen import config
from rayscreen.artifacts.card import Card
from rayscreen.artifacts.export import export
from rayscreen.artifacts.folder import ModelFolder, Part
from rayscreen.artifacts.quantize import MOST_AP50_LOST, first_accurate, quantized
from rayscreen.artifacts.runtime import Network, with_graph
from rayscreen.detection import inference
from rayscreen.detection.config import DetectorConfig
from rayscreen.detection.metrics import average_precision
from rayscreen.errors import InputError
from rayscreen.io.annotations.sets import person_class
from rayscreen.io.images import read_picture
from rayscreen.lanes.carrier import people
from rayscreen.lanes.carrier.pairs import Photo
from rayscreen.lanes.carrier.people import People
from rayscreen.lanes.carrier.screener import CarrierPreprocessing

_NUM_CALIBRATION_IMAGES, _NUM_EVAL_IMAGES = 8, 100  # photos that set 8-bit ranges, and photos that test them
_INT8_MODULES = (("backbone", "mlp"), ("backbone",))  # the fastest first


@dataclass(frozen=True)
class Bundle:
    """The firearm detector and the person detector that a carrier model needs in order to screen."""

    firearm: Card
    people: People
    parts: dict[str, Part]
    precision: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def open(cls, firearm: str, person: str | None) -> Bundle:
        """Open the firearm model and the person detector.

        People are found by `person` if it is given, else by the firearm detector if it has that class, else by DETR.
        """
        model = _detector(firearm, "--firearm")
        parts = {inference.PART: model.part(inference.PART)}
        if person is None and person_class(model.preprocessing(CarrierPreprocessing).classes) is not None:
            return cls(model.card, _own(model, inference.PART), parts)
        if person and ModelFolder.is_at(person):
            other = _detector(person, "--people")
            return cls(model.card, _own(other, people.PART), parts | {people.PART: other.part(inference.PART)})
        from rayscreen.lanes.carrier.pretrained import PersonDetector

        rng = np.random.default_rng(0)
        examples = [(rng.random((1, *shape, 3), np.float32),) for shape in ((288, 512), (211, 175))]
        part = export(
            PersonDetector(person or people.DEFAULT),
            examples,
            {"image": (1, 2)},
            ["boxes", "scores"],
            inference.disagreement,
        )
        return cls(model.card, people.DETR, parts | {people.PART: part})

    def quantize_with_fallback(self, photos: Sequence[Photo]) -> Bundle:
        """Return the bundle with most of its DETR in int8, unless that loses AP50 on these readable photos.

        A loss of up to `MOST_AP50_LOST` is accepted. Without a DETR or without photos, the bundle is unchanged.
        """
        if self.people != people.DETR or not photos:
            return self
        photos, part = photos[:: math.ceil(len(photos) / _NUM_EVAL_IMAGES)], self.parts[people.PART]
        shown = [(people.DETR.shown(read_picture(photo.url).pixels)[1],) for photo in photos[:_NUM_CALIBRATION_IMAGES]]
        graphs = (quantized(part.graph, shown, modules) for modules in _INT8_MODULES)
        fp32_ap50 = _ap50(part.graph, photos)
        int8_graph, lost = first_accurate(graphs, lambda graph: fp32_ap50 - _ap50(graph, photos), MOST_AP50_LOST)
        precision = {"people_int8": int8_graph is not None, "people_ap50_lost_to_int8": lost}
        part = with_graph(part, int8_graph)
        return replace(self, parts=self.parts | {people.PART: part}, precision=precision)

    def completing(self, card: Card) -> Card:
        """Return a pair network's card with the firearm detector's classes, threshold and provenance added."""
        own = replace(config.from_plain(self.firearm.preprocessing, CarrierPreprocessing), people=self.people)
        return replace(
            card,
            simulated=self.firearm.simulated,  # it is the detector that calls a photo clear
            config=card.config | {"firearm": config.to_plain(DetectorConfig.of(self.firearm))},
            data=card.data | {"digests": sorted({*card.data["digests"], *self.firearm.data["digests"]})},
            history=[*card.history, self.firearm.history[-1]],
            preprocessing=card.preprocessing | config.to_plain(own) | {"int8": self.firearm.is_int8} | self.precision,
            calibration=self.firearm.calibration,
            operating_point=self.firearm.operating_point,
            gpu=self.firearm.gpu,
            envelope=self.firearm.envelope,
            baseline=self.firearm.baseline,
        )


def _ap50(detr: bytes, photos: Sequence[Photo]) -> float:
    network, unsure = Network(detr), replace(people.DETR, least_score=0.1)
    found = [unsure.find(network, read_picture(photo.url).pixels) for photo in photos]
    truths = [(photo.people, np.zeros(len(photo.people), int), np.zeros(len(photo.people), bool)) for photo in photos]
    return average_precision(truths, found, 1).ap50 or 0.0


def _detector(url: str, option: str) -> ModelFolder:
    model = ModelFolder.open(url)
    model.require_lane("carrier", option)
    if model.card.operating_point is None:
        raise InputError(f"has no detector, so it cannot be {option}; use a model from `train firearm`", url)
    return model


def _own(model: ModelFolder, part: str) -> People:
    trained = model.preprocessing(CarrierPreprocessing)
    if (kind := person_class(trained.classes)) is None:
        raise InputError("was not trained with a person class", model.url)
    return People(part, kind, trained.framing.size, least_score=0.35, overlap=0.55)
