"""The recipe of `train carrier`, which trains the pair network and bundles the detectors that screening needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from rayscreen import config
from rayscreen.artifacts.card import Card
from rayscreen.artifacts.export import export
from rayscreen.artifacts.folder import ModelFolder, Part
from rayscreen.detection.data.splitting import Grouping, gap_problems
from rayscreen.detection.inference import PART as DETECTOR
from rayscreen.engine.outcomes import Omissions, leak_problems
from rayscreen.engine.recipe import Recipe
from rayscreen.engine.run import Run
from rayscreen.errors import InputError, Problem, require, some
from rayscreen.evaluation.folds import assign_folds, link
from rayscreen.evaluation.summary import Summary
from rayscreen.lanes.carrier.association import inputs
from rayscreen.lanes.carrier.association.config import PRESETS, CarrierConfig
from rayscreen.lanes.carrier.association.scorer import PairPreprocessing
from rayscreen.lanes.carrier.association.task import VALIDATION_ONLY, FastTask, PairTask, PaperTask
from rayscreen.lanes.carrier.bundle import Bundle
from rayscreen.lanes.carrier.metrics import ScoredPairs, headlines
from rayscreen.lanes.carrier.pairs import Photo
from rayscreen.lanes.carrier.people import PART as PEOPLE
from rayscreen.lanes.carrier.photos import Reader, Seen, any_present
from rayscreen.lanes.carrier.sets import read_pair_set
from rayscreen.training.checkpoints import Checkpoint
from rayscreen.training.loading import Records
from rayscreen.training.trainer import Fit


@dataclass(kw_only=True)
class CarrierRecipe(Recipe[CarrierConfig]):
    """Trains the network that pairs objects with people, and bundles it with the detectors of both."""

    val: str | None = None
    firearm: str | None = None
    people: str | None = None

    lane, method, presets, parts = "carrier", "carrier", PRESETS, (inputs.PART, inputs.ENCODER, DETECTOR, PEOPLE)

    def read_data(self) -> str:
        settings, data, val = self.config, self.data, self.val
        require(bool(self.firearm) or not self.people, "--people needs --firearm: screening takes both detectors")
        sets = [read_pair_set(data, "train").sound(), *([read_pair_set(val, "test").sound()] if val else [])]
        photos = [photo for found in sets for photo in found.photos]
        given = np.arange(len(photos)) >= len(sets[0].photos)
        sees_pixels = any_present(sets[0].photos)
        if settings.architecture == "paper" and not sees_pixels:
            raise InputError(f"the paper's network needs the photos, and there is no {photos[0].url}", data)
        self._bundle = Bundle.open(self.firearm, self.people) if self.firearm else None

        self._encoder = {inputs.ENCODER: _encoder(settings)} if sees_pixels and settings.architecture == "fast" else {}
        files = [self.run.work("appearance", str(index)) for index in range(len(photos))]
        read = _read(photos, files, self._encoder, self.run) if sees_pixels else []
        rejected = [outcome for outcome in read if isinstance(outcome, Problem)]
        kept = [at for at in range(len(photos)) if not read or isinstance(read[at], Seen)]
        if given[kept].all() or (val and not given[kept].any()):
            raise InputError(f"has no readable photo: {some(rejected, 3)}", data if given[kept].all() else val)
        seen = [outcome for outcome in read if isinstance(outcome, Seen)]
        alike, between = _groups([photos[at] for at in kept], seen, settings.folds, self.run.exhaustive_split)
        kept, seen = list(compress(kept, ~between)), list(compress(seen, ~between))
        photos, files, given = [photos[at] for at in kept], [files[at] for at in kept], given[kept]
        folds, leaks = _folds(photos, alike[~between], given, settings, self.run.exhaustive_split)
        problems = leaks + gap_problems(between) + [problem for found in sets for problem in found.problems]
        self.omissions = Omissions(rejected, problems=problems)

        self._seen, names = seen, {name for photo in photos for name in photo.names}
        self._association = inputs.Association.of(settings, names, sees_pixels)
        self._photos, self._task = photos, _task(settings, self._association, photos, folds, seen, files)
        self._module = self._task.build()  # here, so that bad weights are named before any worker starts
        self.reads = self._task.urls
        labelled = [(photo.people.tolist(), photo.objects.tolist(), photo.carried.tolist()) for photo in photos]
        return config.fingerprint(
            [labelled, [photo.fingerprint.digest for photo in seen], folds.tolist(), self._association]
        )

    def fits(self) -> list[Fit]:
        return [Fit(self._task, self.config.schedule, self.run.checkpoints(inputs.PART))]

    def export(self, outcomes: list[Checkpoint]) -> tuple[Card, dict[str, Part]]:
        task, seen = self._task, self._seen
        self._module.load_state_dict(outcomes[0].weights)
        network = export(self._module.get_submodule("network"), task.examples(), task.graph_inputs, ["scores"])
        self._simulated = bool(seen) and all(photo.simulated for photo in seen)
        card = self.card(
            outcomes,
            self._simulated,
            {"photos": len(self._photos), "digests": [photo.fingerprint.digest for photo in seen]},
            metrics=_validated(task, self._photos, outcomes[0].predictions).metrics(),
            preprocessing=PairPreprocessing(self._association),
        )
        parts = self._encoder | {inputs.PART: network}
        if not self._bundle:
            return card, parts
        bundle = self._bundle.quantize_with_fallback(self._photos if seen else [])
        return bundle.completing(card), parts | bundle.parts

    def summarise(self, card: Card) -> Summary:
        photos = "simulated photos" if self._simulated else "photos"
        notices = [f"These figures are on {photos} that the network did not train on."]
        if not self._seen:
            notices.append(f"There is no {self._photos[0].url} or other photo, so it learnt from boxes alone.")
        if not self._bundle:
            notices.append("Without --firearm this model can be evaluated, but cannot screen.")
        return Summary(headlines(card.metrics), notices)


def _encoder(settings: CarrierConfig) -> Part:
    from rayscreen.lanes.carrier.pretrained import PatchEncoder  # transformers takes seconds to import

    rng = np.random.default_rng(0)
    photos = [rng.integers(256, size=(*shape, 3), dtype=np.uint8) for shape in ((48, 64), (80, 45))]
    return export(
        PatchEncoder(settings.backbone),
        [(inputs.encoder_input(photo),) for photo in photos],
        {"image": (1, 2)},
        ["features"],
    )


def _read(photos: Sequence[Photo], files: Sequence[str], parts: dict[str, Part], run: Run) -> list[Seen | Problem]:
    """Read every photo. If `parts` has an encoder, also write each photo's appearance features to its file."""
    blank = Card("carrier", "encoder", False, {}, {}, {}, [])
    encoder = ModelFolder.write(run.work("encoder"), blank, parts) if parts else None
    urls = [photo.url for photo in photos]
    return list(run.executor.map("Reading photos", partial(Reader, encoder), list(zip(photos, files)), reads=urls))


def _groups(
    photos: Sequence[Photo], seen: Sequence[Seen], folds: int, exhaustive: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return each photo's group of look-alikes, and a mask of a fixed camera's frames that lie between two groups."""
    if not seen:
        return np.arange(len(photos)), np.zeros(len(photos), bool)
    fingerprints = [photo.fingerprint for photo in seen]
    return Grouping([photo.annotated() for photo in photos], fingerprints, exhaustive).in_runs(folds)


def _folds(
    photos: Sequence[Photo], alike: np.ndarray, given: np.ndarray, settings: CarrierConfig, exhaustive: bool
) -> tuple[np.ndarray, list[Problem]]:
    """Return each photo's fold, and problems if the user's validation photos duplicate training ones.

    Photos that look alike, or have the same boxes, stay in one fold.
    """
    groups = link(alike.tolist(), [photo.people.tobytes() + photo.objects.tobytes() for photo in photos])
    own = np.unique(groups[~given], return_inverse=True)[1]
    require(own.max() >= settings.folds - 1, f"{settings.folds} folds need as many different photos")
    counts = np.array([[(photo.carried == value).sum() for value in (0, 1)] for photo in photos])[~given]
    require(bool(counts.sum(axis=0).all()), "the pairs must include some that are carried and some that are not")
    folds = np.full(len(photos), VALIDATION_ONLY)
    folds[~given] = assign_folds(counts, own, settings.folds, settings.schedule.seed, exhaustive)
    is_leak: np.ndarray = given & np.isin(groups, groups[~given])
    leaks = [photo.name for photo, leak in zip(photos, is_leak) if leak]
    return folds, leak_problems(leaks)


def _task(
    settings: CarrierConfig,
    association: inputs.Association,
    photos: Sequence[Photo],
    folds: np.ndarray,
    seen: Sequence[Seen],
    files: Sequence[str],
) -> PairTask:
    if settings.architecture == "paper":
        return PaperTask(settings, association, photos, folds)
    task = FastTask(settings, association, photos, folds)
    if seen:
        task.centre = np.mean([photo.appearance for photo in seen if photo.appearance is not None], axis=0)
        task.appearance = Records(files, np.dtype([("appearance", np.float16, (inputs.CANDIDATES, len(task.centre)))]))
    return task


def _validated(task: PairTask, photos: Sequence[Photo], predictions: np.ndarray) -> ScoredPairs:
    """Return the validation predictions as scored pairs."""
    objects, values = task.validation_scores(predictions)
    scores = {int(at): np.zeros(photos[at].carried.shape) for at in np.unique(task.photo[objects])}
    for row, best in zip(objects, inputs.one_carrier(values)):
        at, present = int(task.photo[row]), task.table["present"][row]
        scores[at][row - np.searchsorted(task.photo, at), task.order[row, present]] = best[present]
    return ScoredPairs([photos[at] for at in scores], list(scores.values()))
