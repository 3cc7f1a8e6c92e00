"""The detectors that a carrier model carries with it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rayscreen import config
from rayscreen.annotations.sets import person_class
from rayscreen.carrier import people
from rayscreen.carrier.people import People
from rayscreen.detection import detector
from rayscreen.io import storage
from rayscreen.io.errors import InputError
from rayscreen.models.export import export
from rayscreen.models.folder import CARD, Card, ModelFolder, Part


@dataclass(frozen=True)
class Bundle:
    firearm: Card
    people: People
    parts: dict[str, Part]

    @classmethod
    def open(cls, firearm: str, person: str | None) -> "Bundle":
        """People are found by `person`, else by the firearm detector if it has that class, else by DETR."""
        model = _detector(firearm, "--firearm")
        parts = {detector.PART: model.part(detector.PART)}
        if person is None and person_class(model.card.preprocessing["classes"]) is not None:
            return cls(model.card, _own(model, detector.PART), parts)
        if person and storage.exists(storage.join(person, CARD)):
            other = _detector(person, "--people")
            return cls(model.card, _own(other, people.PART), parts | {people.PART: other.part(detector.PART)})
        from rayscreen.carrier.pretrained import PersonDetector

        rng = np.random.default_rng(0)
        examples = [(rng.random((1, *shape, 3), np.float32),) for shape in ((288, 512), (416, 352))]
        part = export(PersonDetector(person or people.DEFAULT), examples, [(1, 2)], detector.disagreement)
        return cls(
            model.card, People(people.PART, 0, size=384, least_score=0.7, overlap=0.85), parts | {people.PART: part}
        )

    def completing(self, card: Card) -> Card:
        """A pair network's card, with the firearm detector's classes, threshold and provenance."""
        own: dict[str, Any] = {key: self.firearm.preprocessing[key] for key in ("classes", "framing")}
        history = self.firearm.history[-1]
        settings = self.firearm.config.get("firearm", self.firearm.config)
        return replace(
            card,
            simulated=self.firearm.simulated,  # it is the detector that calls a photo clear
            config=card.config | {"firearm": settings},
            data=card.data | {"digests": sorted({*card.data["digests"], *self.firearm.data["digests"]})},
            history=[*card.history, history],
            preprocessing=card.preprocessing | own | {"people": config.to_plain(self.people)},
            calibration=self.firearm.calibration,
            operating_point=self.firearm.operating_point,
        )


def _detector(url: str, option: str) -> ModelFolder:
    model = ModelFolder.open(url)
    model.require_lane("carrier", option)
    if model.card.operating_point is None:
        raise InputError(f"has no detector, so it cannot be {option}; use a model from `train firearm`", url)
    return model


def _own(model: ModelFolder, part: str) -> People:
    kind = person_class(model.card.preprocessing["classes"])
    if kind is None:
        raise InputError("was not trained with a person class", model.url)
    return People(part, kind, model.card.preprocessing["framing"]["size"], least_score=0.35, overlap=0.55)
