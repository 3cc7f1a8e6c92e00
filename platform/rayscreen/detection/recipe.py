"""The training steps that all detectors share: preparing data, fitting, exporting and setting the threshold."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, ClassVar, cast

import numpy as np

from rayscreen import boxes, config
from rayscreen.artifacts.card import Calibration, Card, OperatingPoint, Runtime, TrainingData
from rayscreen.artifacts.columns import with_grouped_columns
from rayscreen.artifacts.export import export
from rayscreen.artifacts.folder import ModelFolder, Part
from rayscreen.artifacts.quantize import MOST_AP50_LOST, first_accurate, quantized
from rayscreen.artifacts.runtime import with_graph
from rayscreen.detection.config import DetectorConfig, DetectorPreprocessing
from rayscreen.detection.data.examples import FINER, Example
from rayscreen.detection.data.preparation import Listed, Prepared, prepare
from rayscreen.detection.data.sets import Labelled, clear_images
from rayscreen.detection.data.splitting import Grouping
from rayscreen.detection.evaluation import Audit, measure
from rayscreen.detection.inference import PART, disagreement
from rayscreen.detection.scoring import ScoredDetections, headlines
from rayscreen.detection.screener import DetectionScreener, calibrated_detections
from rayscreen.detection.task import DetectionTask
from rayscreen.detection.views import Preprocessor, View, network_input
from rayscreen.engine.outcomes import Omissions
from rayscreen.engine.recipe import Recipe
from rayscreen.engine.trials import fit_envelope
from rayscreen.errors import require, some
from rayscreen.evaluation.calibration import can_measure, fit_calibration, threshold_for
from rayscreen.evaluation.evidence import counts_as_evidence
from rayscreen.evaluation.folds import drawn
from rayscreen.evaluation.metrics import logit
from rayscreen.evaluation.summary import Summary, percent
from rayscreen.io.annotations.sets import Annotated, alarming
from rayscreen.screening.baseline import fit_baseline
from rayscreen.screening.envelope import Envelope, fit_limits
from rayscreen.training.checkpoints import Checkpoint
from rayscreen.training.trainer import Fit

_NUM_CALIBRATION_IMAGES, _NUM_EVAL_IMAGES = 16, 400  # to set the int8 ranges, and to test the int8 graph
_UNVALIDATED = "its rates at the site that it was adapted to are not validated"
_LEADING = 5  # detections of each image; the long tail below them says nothing of the scores that matter


@dataclass(kw_only=True)
class DetectorRecipe[Config: DetectorConfig](Recipe[Config]):
    """The training steps that every detector shares. A lane's subclass supplies the preprocessor and the task."""

    data_: Sequence[str] = ()
    classes: Sequence[str] = ()
    val: str | None = None
    clear: Sequence[str] = ()
    unlabelled: Sequence[str] = ()
    from_: str | None = None

    screener: ClassVar[type[DetectionScreener]]
    audit: ClassVar[Audit] = Audit()
    one_scene: ClassVar[bool] = False  # whether even unrelated images look alike
    parts = (PART,)

    @abstractmethod
    def preprocessor(self, images: Sequence[Annotated]) -> Preprocessor:
        """Return the preprocessor for images like these. Fine-tuning keeps the scale that the parent learnt at."""

    @abstractmethod
    def task(self, classes: tuple[str, ...], examples: list[Example], held_out: list[Example]) -> DetectionTask:
        """Return the task that trains on these examples."""

    @staticmethod
    def inspect(view: View, pixels: np.ndarray) -> Any:
        """Return the statistics of a training image that the lane's out-of-distribution detector learns from."""
        return None

    @abstractmethod
    def preprocessing(
        self, classes: tuple[str, ...], preprocessor: Any, stats: list[Any], threat_area: float
    ) -> DetectorPreprocessing:
        """Return what the card tells the lane's screener.

        `stats` has each image's statistics, and `threat_area` is a typical threat's area in the network's pixels.
        """

    def configure(self) -> Config:
        """Return the config. A parent gives its width, and its backbone and size unless the user names others."""
        settings, self.parent = super().configure(), self.run.starting_point(self.from_)
        if not self.parent:
            return settings
        self.require_same_network(settings, ("architecture",))
        parent = self.parent.config(DetectorConfig)
        inherited = {key: getattr(parent, key) for key in ("backbone", "weights", "local_context", "size")}
        settings = self.run.configure({name: replace(preset, **inherited) for name, preset in self.presets.items()})
        self.require_same_network(settings, ("backbone",))
        return replace(settings, width=parent.width)

    def read_data(self) -> str:
        listed, parent = Listed.of([self.data, *self.data_], self.val, self.clear, self.classes), self.parent
        self._preprocessor = self.preprocessor([image for image in listed.images if not image.clear])
        folder = self.run.work("images")
        self._prepared, unreadable = prepare(listed, self._preprocessor, self.inspect, folder, self.run.executor)
        images, fingerprints = [item.image for item in self._prepared], [item.fingerprint for item in self._prepared]
        shares = self.config.validation_share, self.config.clear_validation_share
        grouping = Grouping(images, fingerprints, self.run.exhaustive_split, self.one_scene)
        trained, held, notes = grouping.split(*shares)
        self._trained, self._validated = (list(compress(self._prepared, side)) for side in (trained, held))
        left_out = listed.omissions
        self.omissions = replace(left_out, rejected=left_out.rejected + unreadable, problems=notes + left_out.problems)

        boxed = [prepared.example for prepared in self._validated if not prepared.image.clear]
        if len(boxed) > _NUM_EVAL_IMAGES:  # These only show the progress. All of them set the threshold.
            boxed = drawn([boxed], _NUM_EVAL_IMAGES)
        self._task = self.task(listed.classes, [prepared.example for prepared in self._trained], boxed)
        self._site = self._prepare_site()
        self._task.adapt_to([prepared.example for prepared in self._site], self._preprocessor.coarser_zooms)
        if parent:
            self._task.start, self.reads = parent.url, [parent.card_url]
        self._task.choose_channels()
        self._task.network()  # so that bad weights are named before any worker starts
        labelled = [(item.fingerprint.digest, item.image.labels, item.image.xyxy.tolist()) for item in self._prepared]
        # What few data sets have comes last, and only where there is any, so that a run of 0.5.0 still resumes.
        rare = [
            (at, image.ignored.tolist(), image.unboxed)
            for at, image in enumerate(images)
            if len(image.ignored) or alarming(image.unboxed)
        ]
        site = [item.fingerprint.digest for item in self._site]
        return config.fingerprint([labelled, held.tolist(), parent and parent.part(PART).id(PART), *rare, *site])

    def _prepare_site(self) -> list[Prepared]:
        """Return the unlabelled images, without any that are also among the labelled or the clear ones."""
        if not self.unlabelled:
            return []
        images, skipped = clear_images(self.unlabelled)
        listed, folder = Listed(images, self._task.classes, Omissions()), self.run.work("site")
        prepared, unreadable = prepare(listed, self._preprocessor, self.inspect, folder, self.run.executor)
        known, earlier = {item.fingerprint.digest for item in self._prepared}, self.omissions
        new = [item for item in prepared if item.fingerprint.digest not in known]
        require(bool(new), "--unlabelled has no readable image that is not also among the labelled or the clear ones")
        self.omissions = replace(earlier, rejected=earlier.rejected + unreadable, skipped=earlier.skipped + skipped)
        return new

    def fits(self) -> list[Fit]:
        schedule = self.config.schedule
        scales = {**self._task.blueprint.architecture.learning_rate_scales, **schedule.learning_rate_scales}
        return [Fit(self._task, replace(schedule, learning_rate_scales=scales), self.run.checkpoints(PART))]

    def export(self, outcomes: list[Checkpoint]) -> tuple[Card, dict[str, Part]]:
        task, images = self._task, self._prepared + self._site
        network, image_types = task.averaged(outcomes[0].weights), tuple(sorted({image.image_type for image in images}))
        # The site weighs as much in the envelope as all the other images, however few of its own there are.
        site = self._site * math.ceil(len(self._prepared) / max(len(self._site), 1))
        good = [(item.readings, not item.image.is_free_of(alarming(task.classes))) for item in self._prepared]
        good += [(item.readings, False) for item in site]
        areas = [boxes.area(image.example.xyxy[image.example.classes >= 0]) for image in images]
        threat_area = float(np.median(np.concatenate(areas))) / FINER**2
        stats, digests = [item.stats for item in self._prepared + site], [image.fingerprint.digest for image in images]
        preprocessing = self.preprocessing(task.classes, self._preprocessor, stats, threat_area)
        counts = _counts(self._trained, self._validated) | {"unlabelled_images": len(self._site)}
        card = self.card(
            outcomes,
            all(image.simulated for image in images if image.image.labels),
            cast(TrainingData, counts | {"digests": digests}),
            preprocessing=replace(preprocessing, image_types=image_types, layout=network.layout),
            calibration=Calibration(),
            operating_point=OperatingPoint(0.5, "", alarming(task.classes), 0),
            envelope=fit_limits(self.screener.measures, good, {}),
        )
        examples = [(_shown(task, example),) for example in task.held_out[:3]]
        part = export(network, examples, {"image": (1, 2)}, ["boxes", "scores"], disagreement)
        shipped = part
        if self.config.int8:
            card, shipped = self._quantize_with_fallback(card, part)
        if card.is_int8:
            card = replace(card, gpu=self._calibrated(card, part)[0])
        runtime, scored = self._calibrated(card, shipped)
        card = replace(card, calibration=runtime.calibration, operating_point=runtime.operating_point)
        screener, executor = self._draft(card, shipped), self.run.executor
        envelope = fit_envelope(screener, good, scored.lone_threats(), executor)
        metrics = scored.metrics() | self.audit.metrics(screener, scored, executor)
        scores = scored.scores(np.ones(len(scored.images), bool))
        baseline = fit_baseline(Envelope(screener.measures, envelope), good, scores)
        return replace(card, envelope=envelope, baseline=baseline, metrics=metrics), {PART: shipped}

    def _draft(self, card: Card, part: Part) -> DetectionScreener:
        """Write a temporary model folder, and return a screener for it."""
        return self.screener(ModelFolder.write(self.run.work("draft"), card, {PART: part}), allow_unproven=True)

    def _scored(self, card: Card, part: Part, images: list[Annotated]) -> ScoredDetections:
        """Return the exported model's results on the original files, just as it will screen them."""
        return measure(self._draft(card, part), Labelled(images, {}, Omissions()), self.run.executor).scored

    def _quantize_with_fallback(self, card: Card, part: Part) -> tuple[Card, Part]:
        """Return the card and the part with the fastest int8 graph that keeps its AP50, or else with float32.

        AP50 is compared on validation images first. Training images make up the number that is needed to measure so
        small a loss.
        """
        sides = ([item.image for item in side if item.image.labels] for side in (self._validated, self._trained))
        images, examples = drawn(sides, _NUM_EVAL_IMAGES), [item.example for item in self._trained + self._site]
        step = max(len(examples) // _NUM_CALIBRATION_IMAGES, 1)
        shown = [(_shown(self._task, example),) for example in examples[::step]]

        def ap50(graph: bytes) -> float:
            return self._scored(card, Part(part.weights, graph), images).precision.ap50 or 0

        fp32_ap50 = ap50(part.graph)
        plans = self._task.blueprint.architecture.int8_plans
        graphs = (with_grouped_columns(quantized(part.graph, shown, modules)) for modules in plans)
        int8_graph, lost = first_accurate(graphs, lambda graph: fp32_ap50 - ap50(graph), MOST_AP50_LOST)
        record = {"int8": int8_graph is not None, "ap50_lost_to_int8": lost}
        return replace(card, preprocessing=card.preprocessing | record), with_graph(part, int8_graph)

    def _calibrated(self, card: Card, part: Part) -> tuple[Runtime, ScoredDetections]:
        """Return a graph's calibration and operating point from the validation images, and its results on them."""
        images = self._validated
        raw = self._scored(card, part, [prepared.image for prepared in images])
        calibration = _fit_calibration(raw)
        scored = replace(raw, found=[calibrated_detections(found, calibration) for found in raw.found])
        point = operating_point(scored, self.config.false_alarm_rate)
        trained = {image.fingerprint.digest for image in self._trained} | self.inherited_digests()
        digests = [image.fingerprint.digest for image in images]
        real = counts_as_evidence([image.simulated for image in images], digests, trained)
        point = scored.scores(real).validated(point)
        if self._site and point.validation:  # Results would show these rates as if they held at the site.
            validation = replace(point.validation, pd=None, pfa=None)
            point = replace(point, rule=f"{point.rule}; {_UNVALIDATED}", validation=validation)
        return Runtime(calibration, point), replace(scored, threshold=point.threshold)

    def summarise(self, card: Card) -> Summary:
        kind = "simulated validation" if card.simulated else "validation"
        notices = [f"These figures are on {kind} images, which also set the threshold."]
        if not card.metrics["clear_images"]:
            notices.append("With no threat-free images (--clear), the rate of false alarms on them is not known.")
        if (found := card.metrics["pd"]) is not None and found < 0.5:
            notices.append(f"This model finds only {percent(found)} of threats. Train it longer, or on more images.")
        if self._site:
            notices.append(
                f"It learnt from {len(self._site)} unlabelled images, and {_UNVALIDATED}; `calibrate` does that."
            )
        if self.parent:
            notices += self._inheritance_notices(self.parent)
        return Summary(headlines(card.metrics), notices)

    def _inheritance_notices(self, parent: ModelFolder) -> list[str]:
        kept, notices, name = {kind.casefold() for kind in self._task.classes}, [], parent.card.id
        if lost := [
            kind for kind in parent.preprocessing(DetectorPreprocessing).classes if kind.casefold() not in kept
        ]:
            notices.append(f"The data has no {some(lost)}, so this model no longer finds that, as {name} does.")
        if seen := len(self.inherited_digests().intersection(item.fingerprint.digest for item in self._validated)):
            notices.append(f"{name} had seen {seen} of the validation images, which flatters these figures.")
        return notices


def _shown(task: DetectionTask, example: Example) -> np.ndarray:
    """Return an example as a network input of at most 1024 by 1024 pixels."""
    view = example.view()
    return network_input(view.pixels[:1024, :1024], view.white_level, task.cropper.pad_value)


def _counts(trained: list[Prepared], validated: list[Prepared]) -> dict[str, int]:
    return {
        f"{side}{kind}_images": sum(item.image.clear == clear for item in images)
        for side, images in (("training", trained), ("validation", validated))
        for kind, clear in (("", False), ("_clear", True))
    }


def _fit_calibration(scored: ScoredDetections) -> Calibration:
    """Fit a calibration, so that a score is the probability that its box is a threat, in images like these."""
    scores = [match.alarms.scores[:_LEADING] for match in scored.matched]
    right = np.concatenate([np.isin(leading, match.found_at) for leading, match in zip(scores, scored.matched)])
    if len(np.unique(right)) < 2:
        return Calibration()
    fitted = fit_calibration(right, logit(np.concatenate(scores)))
    return fitted if fitted.slope > 0.1 else Calibration()  # a flat one would make all scores alike


def operating_point(scored: ScoredDetections, false_alarm_rate: float) -> OperatingPoint:
    """Return the lowest threshold that meets the false alarm rate.

    An image alarms when any detection of an alarming class reaches the threshold. With too few threat-free images, the
    rate is measured on all images, from the detections that lie on no threat.
    """
    judged = scored.judged
    if can_measure(false_alarm_rate, judged.clear.sum()):
        things = "images" if len(judged.names) == len(scored.images) else "bags"
        scores, which = judged.scores[judged.clear], f"{judged.clear.sum()} threat-free validation {things}"
    else:
        scores = np.array([match.alarms.scores[match.false].max(initial=0) for match in scored.matched])
        which = f"{len(scores)} validation images, away from any threat"
    rule = f"the lowest that raises an alarm in at most {100 * false_alarm_rate:g}% of {which}"
    threshold = threshold_for(scores, false_alarm_rate)
    return OperatingPoint(threshold, rule, scored.alarm_classes, float(1 - scored.clear.mean()))
