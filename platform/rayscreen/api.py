"""The verbs of rayscreen, on which the command line and the jobs are thin layers.

A path may be a string, a `Path` or a URL such as `s3://bucket/key`. Bad usage or input raises `InputError`, and a store
or a cluster that stops answering raises `Outage`. `executor` says where work runs: `local` in this process, `ray` on
the cluster in RAY_ADDRESS or else a private one, and `auto` by a fixed rule.

Each verb imports what it needs when it is called, so that importing rayscreen is instant.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from rayscreen import detection
from rayscreen.environment import temporary_environ
from rayscreen.errors import accepted_options, refuse_options, require
from rayscreen.io import progress
from rayscreen.lanes import LANES, find_method

if TYPE_CHECKING:
    import numpy as np

    from rayscreen.engine.executor import Executor, Hardware
    from rayscreen.engine.judging import Acceptance, Comparison
    from rayscreen.engine.labelling import PreLabelled
    from rayscreen.engine.outcomes import Checked, Evaluation, Omissions, Trained
    from rayscreen.engine.ray.selftest import Check
    from rayscreen.engine.recipe import Recipe
    from rayscreen.engine.run import Run
    from rayscreen.engine.screening import Screened
    from rayscreen.engine.shipping import ExportedModel
    from rayscreen.engine.tuning import Tuned
    from rayscreen.lanes.body.preprocess import Preprocessed
    from rayscreen.lanes.body.scans.scan import Scan, Scanner
    from rayscreen.lanes.body.segmentation import Segmentation
    from rayscreen.lanes.demo import Demo
    from rayscreen.screening.results import Event, Result
    from rayscreen.screening.screener import Screener
    from rayscreen.service.config import ServiceConfig
    from rayscreen.service.ray_serve.main import Serving
    from rayscreen.service.review.export import Exported
    from rayscreen.service.tokens import Caller, Tokens

Location = str | os.PathLike[str]
Locations = Location | Sequence[Location] | None
Region = str | Sequence[float]
Renamings = Mapping[str, str] | Sequence[str]
ExecutorName = Literal["auto", "local", "ray"]
Role = Literal["scanner", "operator", "supervisor"]
Refine = Literal["ransac", "vpose", "none"]

# PyTorch reads this as it loads. Its idle threads would spin for milliseconds, on cores that the data loader or any
# other work on the machine needs, and then be made to wait their turn at every layer.
_TORCH_SWITCHES = {"GOMP_SPINCOUNT": "2000"}


def load(
    model: Location,
    *,
    threshold: float | None = None,
    allow_unproven: bool = False,
    allow_simulated: bool = False,
    min_pd: float = 0.5,
    gpu: bool = False,
    scanner: Scanner | Location | None = None,
    explain: bool = False,
) -> Screener:
    """Open a model folder for screening. Unless `gpu` is set, this needs neither PyTorch nor Ray.

    Parameters
    ----------
    threshold
        Alarm from this score, in the place of the model's own threshold.
    allow_unproven
        Let a model clear real input although it was not shown to find real threats.
    allow_simulated
        Let a model that was trained only on simulations clear other input. This implies the option above.
    min_pd
        The share of real threats that a model must be shown to find, with 95% confidence, to clear real input.
    gpu
        Run the networks on a GPU, in float32.
    scanner
        For body scans, a scanner profile for the formats that carry none.
    explain
        For body scans, give the views and the places that caused each alarm.
    """
    from rayscreen.artifacts.folder import ModelFolder
    from rayscreen.lanes.loading import screener_for

    folder, allowed = ModelFolder.open(model), allow_unproven or allow_simulated
    return screener_for(
        folder, threshold=threshold, allow_unproven=allowed, min_pd=min_pd, gpu=gpu, scanner=scanner, explain=explain
    )


def screen(
    model: Location,
    inputs: Location | Iterable[Location],
    *,
    out: Location | None = None,
    pictures: Location | None = None,
    show_scan: bool = False,
    tdr: Location | None = None,
    mask: Region | Sequence[Region] = (),
    duration: float | None = None,
    overwrite: bool = False,
    on_result: Callable[[Result], object] | None = None,
    on_alert: Callable[[str, Event], object] | None = None,
    executor: ExecutorName = "auto",
    **options: Any,
) -> Screened:
    """Decide on every scan, image or video among some inputs. Further options are those of `load`.

    Parameters
    ----------
    inputs
        Files, folders with them anywhere below, or for a carrier model rtsp:// URLs.
    out
        A .jsonl file for whole results, or a .csv file: a competition submission for scans, and a table of findings
        for images. For images, a .json file gets COCO results.
    pictures
        A folder for a copy of each image with its findings drawn on it, and for each event's best frame and clip.
        For a body, the findings are drawn on a neutral figure.
    show_scan
        Put the views of a body scan in its picture, beside that figure.
    tdr
        A folder for a DICOS Threat Detection Report on each bag.
    mask
        A region of each video to leave out, as X1,Y1,X2,Y2 in pixels or in shares of the frame. It may repeat.
    duration
        Watch each stream for so many seconds. By default until Ctrl-C, or until it has been gone for half a minute.
    on_alert
        A function that is given a stream's name and each of its events, as soon as that is confirmed.
    overwrite
        Replace files that are not an earlier output of this verb.
    on_result
        A function that is given each result as it comes. The results are then not kept.
    """
    from rayscreen.lanes.loading import lane_of

    screener = load(model, **options)
    require(bool(paths := _texts(inputs)), "name at least one file or folder to screen")
    lane = lane_of(screener.model)
    kind = lane.screening.load()
    video = {"mask": mask if len(mask) else None, "duration": duration}
    own = _options(kind, lane.inputs, pictures=pictures, show_scan=show_scan, tdr=tdr, **video)
    screening = kind(screener, paths, _text(out), overwrite, **own)
    screening.on_alert = on_alert
    with _executor(executor, screening.work) as chosen:
        return screening.run(chosen, on_result)


def train(
    method: str,
    data: Location | Sequence[Location],
    out: Location,
    *,
    preset: str = "fast",
    config: Mapping[str, Any] | Location | None = None,
    overrides: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    workers: int = 1,
    gpu: bool | None = None,
    mlflow: str | None = None,
    executor: ExecutorName = "auto",
    **options: Locations | Renamings,
) -> Trained:
    """Train a model, and write it to the folder `out`.

    Parameters
    ----------
    method
        One of raadnet, pose, vpose, baggage, firearm and carrier.
    data
        What the method trains on. baggage and firearm also take a list of data sets.
    out
        The model folder to write.
    preset
        The config to start from.
    config
        Changes to the preset, as a mapping or as a YAML file.
    overrides
        Changes that come after those, by keys such as `schedule.batch_size`.
    epochs
        The number of epochs, which comes last of all.
    resume
        Carry on from the checkpoints in `out`, also to add epochs.
    overwrite
        Replace the model or the unfinished run in `out`.
    workers
        The number of DDP workers for each fit.
    gpu
        Give each worker a GPU. By default it gets one wherever there are GPUs.
    mlflow
        The address of an MLflow tracking server to log the run to. By default MLFLOW_TRACKING_URI, if that is set.
    options
        The method's own, such as `clear`, `classes`, `val` and `from_`, which `rayscreen train METHOD --help` lists.
    """
    from dataclasses import replace

    from rayscreen.engine.executor import Hardware

    with temporary_environ(defaults=_TORCH_SWITCHES):
        (make, inputs), hardware = _recipe(method, data, options), Hardware(workers, gpu)
        run = _run(out, preset, config, overrides, epochs, mlflow)
        with _executor(executor, inputs, hardware) as chosen:
            run = replace(run, resume=resume, overwrite=overwrite, hardware=hardware, executor=chosen)
            return make(run).train()


def tune(
    method: str,
    data: Location | Sequence[Location],
    out: Location,
    *,
    space: Mapping[str, Any] | Location,
    trials: int | None = None,
    early_stopping: bool = True,
    preset: str = "fast",
    config: Mapping[str, Any] | Location | None = None,
    overrides: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    gpu: bool | None = None,
    mlflow: str | None = None,
    **options: Locations | Renamings,
) -> Tuned:
    """Search config keys on Ray Tune, and write the best model to `out`. Other parameters are those of `train`.

    Parameters
    ----------
    out
        A new folder for the best model, its config, the table of trials and each trial's own folder.
    space
        A YAML file that gives each key a list of values, or a range such as {loguniform: [0.0001, 0.01]}.
    trials
        How many configs to try. By default every combination of a space of lists, and else 8.
    early_stopping
        Stop the worse half of the trials after 2, 4, 8 and so on epochs.
    """
    from dataclasses import replace

    from rayscreen.engine.executor import Hardware
    from rayscreen.io.yaml_files import read_yaml

    with temporary_environ(defaults=_TORCH_SWITCHES):
        from rayscreen.engine import tuning

        run = replace(_run(out, preset, config, overrides, epochs, mlflow), hardware=Hardware(gpu=gpu))
        values, where = (space, "space") if isinstance(space, Mapping) else (read_yaml(_text(space)), _text(space))
        return tuning.tune(_recipe(method, data, options)[0], run, values, where, trials, early_stopping)


def training_config(
    method: str,
    data: Location = "",
    *,
    preset: str = "fast",
    config: Mapping[str, Any] | Location | None = None,
    overrides: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    **options: Locations | Renamings,
) -> dict[str, Any]:
    """Return the whole config that `train` would start with, given the same arguments. Only `pose` looks at `data`."""
    from rayscreen.config import to_plain

    recipe, run = find_method(method).recipe.load(), _run("", preset, config, overrides, epochs)
    return to_plain(recipe(os.fspath(data), run, **_options(recipe, f"`train {method}`", **options)).configure())


def evaluate(
    model: Location,
    data: Location,
    *,
    out: Location | None = None,
    threshold: float | None = None,
    clear: Locations = (),
    classes: Renamings = (),
    keypoints: Location | None = None,
    labels: Location | None = None,
    scanner: Location | None = None,
    overwrite: bool = False,
    executor: ExecutorName = "auto",
) -> Evaluation:
    """Measure a model on labelled data.

    Parameters
    ----------
    data
        Scans, a crop store, images with boxes, a table of pairs, or clips with an events.csv.
    out
        A folder for report.html, metrics.json, cases.csv and the predictions.
    threshold
        Alarm from this score, in the place of the model's own threshold.
    clear
        One or more folders of threat-free images, scans or clips.
    classes
        For images, classes of the data to rename or merge, each as OLD=NEW.
    keypoints
        For pairs, COCO person keypoints for the hand baselines. By default person_keypoints.json beside the pairs.
    labels
        For scans, the label file. By default labels.csv among them.
    scanner
        For scans, a scanner profile.
    overwrite
        Replace files in `out` that are not an earlier output of this verb.
    """
    from rayscreen.artifacts.folder import ModelFolder
    from rayscreen.lanes.loading import lane_of

    folder = ModelFolder.open(model)
    measure, what = lane_of(folder).evaluate.load(), f"a {folder.card.lane} model"
    own = _options(measure, what, clear=clear, classes=classes, keypoints=keypoints, labels=labels, scanner=scanner)
    with _executor(executor, [data, *_texts(clear)]) as chosen:
        return measure(folder, os.fspath(data), chosen, out=_text(out), overwrite=overwrite, threshold=threshold, **own)


def calibrate(
    model: Location,
    data: Location,
    out: Location,
    *,
    pd: float | None = None,
    pfa: float | None = None,
    by_class: bool = False,
    alarm_on: str | Sequence[str] = (),
    clear: Locations = (),
    classes: Renamings = (),
    labels: Location | None = None,
    gpu: bool = False,
    overwrite: bool = False,
    executor: ExecutorName = "auto",
) -> Trained:
    """Write a copy of a model whose threshold meets a target, and whose envelope fits the data.

    Parameters
    ----------
    data
        Labelled data that it was not trained on.
    out
        The model folder to write.
    pd
        The share of threats to find; for scans, of passengers with threats to stop.
    pfa
        The largest share of threat-free passengers or images to stop. Give either this or `pd`.
    by_class
        Give each class, or each body zone, a threshold of its own. Together they keep to `pfa`.
    alarm_on
        The classes that alarm. By default, those that do now.
    clear
        One or more folders of threat-free images or scans.
    classes
        For images, classes of the data to rename or merge, each as OLD=NEW.
    labels
        For scans, the label file.
    gpu
        Set a threshold for screening on a GPU too. Without one, an 8-bit model always runs on the CPU.
    overwrite
        Replace the model in `out`.
    """
    from rayscreen.artifacts.folder import ModelFolder
    from rayscreen.engine.calibration import Target, recalibrate
    from rayscreen.lanes.loading import lane_of, screener_for

    target, folder = Target(pd, pfa, by_class), ModelFolder.open(model)
    choose = lane_of(folder).calibrate.load()
    own = _options(choose, f"a {folder.card.lane} model", clear=clear, classes=classes, labels=labels)
    with _executor(executor, [data, *_texts(clear)]) as chosen:
        return recalibrate(
            folder,
            screener_for,
            lambda screener: choose(screener, os.fspath(data), target, chosen, **own),
            os.fspath(out),
            _texts(alarm_on),
            gpu,
            overwrite,
            chosen,
        )


def compare(
    models: Sequence[Location],
    data: Location,
    *,
    out: Location | None = None,
    pfa: float | None = None,
    clear: Locations = (),
    classes: Renamings = (),
    labels: Location | None = None,
    overwrite: bool = False,
    executor: ExecutorName = "auto",
) -> Comparison:
    """Measure models of one lane side by side, at their own thresholds and at an equal false-alarm rate.

    Parameters
    ----------
    models
        Two or more model folders. Each is tested against the first.
    data
        Labelled data, as for `calibrate`.
    out
        A folder for comparison.html, comparison.json and differences.csv.
    pfa
        The equal false-alarm rate. By default the one that the first model has on this data.
    clear
        One or more folders of threat-free images or scans.
    classes
        For images, classes of the data to rename or merge, each as OLD=NEW.
    labels
        For scans, the label file.
    overwrite
        Replace files in `out` that are not an earlier output of this verb.
    """
    from rayscreen.engine import judging
    from rayscreen.lanes.loading import lane_of

    screeners = [load(model, allow_unproven=True) for model in _texts(models)]
    require(len(screeners) > 1, "name two or more models, and then the data")
    lanes = sorted({screener.model.card.lane for screener in screeners})
    require(len(lanes) == 1, f"these models are of different lanes: {' and '.join(lanes)}")
    forms = sorted({lane_of(screener.model).inputs for screener in screeners})
    require(len(forms) == 1, f"these models take different inputs: {' and '.join(forms)}")
    judge = _lane_verb(screeners[0], "judge", clear=clear, classes=classes, labels=labels)
    with _executor(executor, [data, *_texts(clear)]) as chosen:
        work = partial(judge, data=os.fspath(data), executor=chosen)
        return judging.compare(screeners, work, pfa, _text(out), overwrite)


def accept(
    model: Location,
    data: Location,
    *,
    pd: float,
    pfa: float,
    class_pd: Mapping[str, float] | None = None,
    clear: Locations = (),
    classes: Renamings = (),
    labels: Location | None = None,
    executor: ExecutorName = "auto",
) -> Acceptance:
    """Return whether a model is shown, with 95% confidence, to meet required rates at its own threshold.

    Parameters
    ----------
    data
        Labelled data that neither the model nor its parents were trained on.
    pd
        The share of threats that it must find, in all and in each class; for scans, of passengers with threats.
    pfa
        The largest share of threat-free inputs that it may stop.
    class_pd
        Other shares to find for some classes, by name.
    clear
        One or more folders of threat-free images or scans.
    classes
        For images, classes of the data to rename or merge, each as OLD=NEW.
    labels
        For scans, the label file.
    """
    from rayscreen.engine import judging

    required, screener = judging.Requirements(pd, pfa, class_pd or {}), load(model, allow_unproven=True)
    judge = _lane_verb(screener, "judge", clear=clear, classes=classes, labels=labels)
    with _executor(executor, [data, *_texts(clear)]) as chosen:
        return judging.accept(screener.model.card, judge(screener, os.fspath(data), chosen), required, os.fspath(data))


def label(
    model: Location,
    inputs: Location,
    out: Location,
    *,
    format: Literal["coco", "yolo", "voc"] | None = None,
    threshold: float | None = None,
    executor: ExecutorName = "auto",
) -> PreLabelled:
    """Pre-label images or scans as a data set to correct, ranked by how much each would teach the model.

    Parameters
    ----------
    inputs
        A folder of unlabelled images or scans.
    out
        A new folder for the data set.
    format
        For images, the format of the boxes. By default coco.
    threshold
        Label from this score, in the place of the model's own threshold.
    """
    screener = load(model, threshold=threshold, allow_unproven=True)
    write = _lane_verb(screener, "label", format=format)
    with _executor(executor, [inputs]) as chosen:
        return write(screener, os.fspath(inputs), os.fspath(out), chosen)


def export(model: Location, out: Location) -> ExportedModel:
    """Write a copy of a model with only what screening needs, and a description of its graphs for other runtimes.

    Parameters
    ----------
    out
        A new or empty folder.
    """
    from rayscreen.engine.shipping import export_model

    return export_model(load(model), os.fspath(out))


def score(
    truth: Location,
    predictions: Location,
    *,
    threshold: float = 0.5,
    clear: Locations = (),
    classes: Renamings = (),
    keypoints: Location | None = None,
    scanner: Location | None = None,
) -> Evaluation:
    """Measure predictions made by anything. Their form says whether they are of zones, boxes, pairs or keypoints.

    Parameters
    ----------
    truth
        Zone labels, images with boxes, a table of pairs, or labelled keypoints.
    predictions
        A submission with a probability for every labelled zone, COCO results JSON, pairs with scores, or keypoints.
    threshold
        Alarm from this score.
    clear
        For boxes, one or more folders of threat-free images.
    classes
        For boxes, classes of the truth to rename or merge, each as OLD=NEW.
    keypoints
        For pairs, COCO person keypoints for the hand baselines. By default person_keypoints.json beside the pairs.
    scanner
        For keypoints, a scanner profile that gives the size of a pixel.
    """
    require(0 < threshold < 1, "--threshold must lie between 0 and 1")
    truth, predictions = os.fspath(truth), os.fspath(predictions)
    options = _plain(clear=clear, classes=classes, keypoints=keypoints, scanner=scanner)
    for lane in LANES.values():
        if lane.score and (evaluation := lane.score.load()(truth, predictions, threshold, **options)):
            return evaluation
    from rayscreen.detection.data.sets import labelled_images
    from rayscreen.detection.evaluation import score_boxes

    refuse_options("boxes", keypoints=keypoints, scanner=scanner)
    return score_boxes(labelled_images(truth, options["clear"], options["classes"]), predictions, threshold)


def check(data: Location, *, labels: Location | None = None, executor: ExecutorName = "auto") -> Checked:
    """Return what a data set holds, and what is wrong with it.

    Parameters
    ----------
    data
        Images with boxes in any of the formats that training takes, plain images, pairs, scans, or a crop store.
    labels
        For scans, the label file. By default labels.csv among them.
    """
    with _executor(executor, [data]) as chosen:
        for lane in LANES.values():
            inspect = lane.check.load() if lane.check else None
            if inspect and (
                checked := inspect(os.fspath(data), chosen, **_options(inspect, lane.inputs, labels=labels))
            ):
                return checked
        from rayscreen.detection import check as images

        return images.check(os.fspath(data), chosen)


def simulate(
    lane: str,
    out: Location,
    *,
    count: int,
    seed: int = 0,
    people: int | None = None,
    views: int | None = None,
    posture: Literal["up", "down"] | None = None,
    threat_free: bool = False,
    style: Literal["usual", "narrow", "hard"] | None = None,
    spoil: str | None = None,
    video: bool = False,
    images: bool = False,
    executor: ExecutorName = "auto",
) -> dict[str, int]:
    """Write a simulated, labelled data set for a lane, and return how many things of each kind it has.

    Parameters
    ----------
    lane
        The lane to simulate data for: body, baggage or carrier.
    out
        The folder to write to.
    count
        How many scans (of 10.8 MB each), staged bags (which come with checkpoint bags), photos or clips.
    seed
        Different seeds give different people and bags.
    people
        How many people the scans show. By default one for every four scans.
    views
        How many views a scan has, evenly spaced round a turn: from 2, a front and a back, to 64. By default 16.
    posture
        Whether the arms are up, the default, or down.
    threat_free
        Write scans with no threats, as `train raadnet --clear` takes.
    style
        The make of body scanner. No shipped network has seen the narrow one, or the hard one, whose passengers carry
        thin, faint and moulded threats among belts, zips and folds.
    spoil
        A fault or a shield to give every input, such as blur, foil or lead. An unknown name lists the lane's.
    video
        For the carrier lane, write clips with timed labels, in the place of photos.
    images
        For the body lane, write each scan's front view as an image with boxes, for `train concealed`.
    """
    require(lane in LANES, f"there is no lane {lane!r}; the lanes are {', '.join(LANES)}")
    require(count >= 1, "--count must be 1 or more")
    require(seed >= 0, "--seed must not be negative")
    write = LANES[lane].simulate.load()
    scans = {"people": people, "views": views, "posture": posture, "threat_free": threat_free, "style": style}
    own = _options(write, f"`simulate {lane}`", **scans, spoil=spoil, video=video, images=images)
    with _executor(executor, count) as chosen:
        return write(os.fspath(out), count, seed, chosen, **own)


def preprocess(
    scans: Location,
    out: Location,
    *,
    labels: Location | None = None,
    refine: Refine | None = None,
    pose: Location | None = None,
    vpose: Location | None = None,
    scanner: Location | None = None,
    overwrite: bool = False,
    executor: ExecutorName = "auto",
) -> Preprocessed:
    """Cut body scans into the crop store in `out`. A second call does only what is missing or has changed.

    Parameters
    ----------
    scans
        A scan, or a folder with scans anywhere below it.
    out
        The crop store's folder.
    labels
        The label file. By default labels.csv among the scans.
    refine, pose, vpose, scanner
        As for `segment`.
    overwrite
        Redo a store made with other settings, replace its scans by namesakes from elsewhere, or do without the scans
        that a stopped run left undone.
    """
    from rayscreen.lanes.body.labelled import find_labels
    from rayscreen.lanes.body.preprocess import Preparation, update_store

    table = find_labels(os.fspath(scans), _text(labels))
    preparation = Preparation(refine, _text(pose), _text(vpose), _text(scanner))
    with _executor(executor, [scans]) as chosen:
        return update_store(os.fspath(scans), table, os.fspath(out), preparation, overwrite, chosen)


def read_scan(source: Location | bytes | np.ndarray | Scan, scanner: Scanner | Location | None = None) -> Scan:
    """Read a body scan from a path, a file's bytes or an array. `scanner` is for the formats that carry no profile."""
    from rayscreen.lanes.body.scans import readers

    return readers.read_scan(source, scanner)


def segment(
    scan: Location | bytes | np.ndarray | Scan,
    *,
    refine: Refine | None = None,
    pose: Location | None = None,
    vpose: Location | None = None,
    scanner: Scanner | Location | None = None,
    picture: Location | None = None,
    show_scan: bool = False,
    overwrite: bool = False,
) -> Segmentation:
    """Find the joints and the 17 zones of one body scan.

    Parameters
    ----------
    refine
        How the views' joints are made to agree. By default ransac, unless `vpose` is given.
    pose
        Where joints come from: a model folder, a COCO heatmap network (.onnx) or a table of keypoints.
    vpose
        A model folder whose VPose replaces the shipped one.
    scanner
        A scanner profile, for the formats that carry none.
    picture
        An image file to draw the zones in, on a neutral figure.
    show_scan
        Draw on the body image itself.
    overwrite
        Replace a file that is not an earlier picture.
    """
    from rayscreen.lanes.body import segmentation
    from rayscreen.lanes.body.zones.picture import write_picture

    found = segmentation.segment(scan, refine=refine, pose=pose, vpose=vpose, scanner=scanner)
    if picture:
        write_picture(os.fspath(picture), found, show_scan, overwrite)
    return found


def write_keypoints(
    scans: Location,
    out: Location,
    *,
    refine: Refine | None = None,
    pose: Location | None = None,
    vpose: Location | None = None,
    scanner: Location | None = None,
    overwrite: bool = False,
    executor: ExecutorName = "auto",
) -> tuple[int, Omissions]:
    """Write the joints of many scans to a .csv file, as `segment --out` does. The options are those of `segment`.

    It returns how many scans were written, and the files that were not.
    """
    from rayscreen.lanes.body.pose.evaluation import write_joints
    from rayscreen.lanes.body.preprocess import Preparation

    preparation = Preparation(refine, _text(pose), _text(vpose), _text(scanner))
    with _executor(executor, [scans]) as chosen:
        return write_joints(os.fspath(scans), os.fspath(out), preparation, overwrite, chosen)


def serve(
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    tls_cert: Location | None = None,
    tls_key: Location | None = None,
    config: Location | None = None,
    on_ready: Callable[[Serving], object] | None = None,
    **settings: Any,
) -> None:
    """Screen over HTTP until SIGINT or SIGTERM. SIGHUP reads the models again. Call this from the main thread.

    Parameters
    ----------
    host
        The address to listen on. Any but loopback should have TLS.
    port
        The port to listen on.
    tls_cert
        A PEM certificate, to serve HTTPS.
    tls_key
        Its private key.
    config
        A YAML file with the service's settings, limits and scaling.
    on_ready
        A function that is told the address, the models and any new token. By default they go to standard error.
    settings
        Keys of that file, which come first, such as `body="model"` or `audit="audit.jsonl"`.
    """
    from rayscreen.service.ray_serve import main
    from rayscreen.service.ray_serve.server import Address

    given = {name: _text(value) for name, value in settings.items() if value is not None and value is not False}
    given |= {name: _texts(given[name]) for name in ("watch", "camera", "mask") if name in given}
    main.serve(given, _text(config), Address(host, port, _text(tls_cert), _text(tls_key)), on_ready)


def add_token(name: str, *, role: Role, audit: Location | None = None, config: Location | None = None) -> str:
    """Make a named token for a service, and return it. It works at once, and only its digest is stored.

    Parameters
    ----------
    name
        The person or the scanner that will hold it. Verdicts and decisions carry this name.
    role
        A scanner submits. An operator also reviews. A supervisor also exports, and reports missed threats.
    audit
        The service's audit log, beside which its tokens and its review store lie. By default audit.jsonl.
    config
        The service's YAML file, if it has one.
    """
    return _tokens(audit, config).add(name, role)


def remove_token(name: str, *, audit: Location | None = None, config: Location | None = None) -> None:
    """Revoke a named token. The options are those of `add_token`."""
    _tokens(audit, config).remove(name)


def list_tokens(*, audit: Location | None = None, config: Location | None = None) -> list[Caller]:
    """Return the name and the role of each named token. The options are those of `add_token`."""
    return list((_tokens(audit, config).named() or {}).values())


def export_cases(out: Location, *, audit: Location | None = None, config: Location | None = None) -> Exported:
    """Write a service's resolved cases into a new folder, as a data set for each lane.

    False alarms become clear images, and confirmed findings become boxes. The options are those of `add_token`.
    """
    from rayscreen.service.review import export
    from rayscreen.service.review.store import ReviewStore

    return export.export_cases(ReviewStore.of(_service_config(audit, config), create=False), os.fspath(out))


def import_cases(logs: Locations, *, audit: Location | None = None, config: Location | None = None) -> dict[str, int]:
    """Add the records of audit logs to a service's review store, and count their lines by kind.

    Records that the store has are passed over. The options are those of `add_token`.
    """
    from rayscreen.service.review.store import ReviewStore

    require(bool(urls := _texts(logs)), "name at least one audit log")
    return ReviewStore.of(_service_config(audit, config)).import_logs(urls)


def demo(out: Location = "runs/demo", *, scans: int = 360, epochs: int = 6, executor: ExecutorName = "ray") -> Demo:
    """Simulate body scans, preprocess them, train, evaluate and screen. It needs 5 GB of temporary disk space.

    Parameters
    ----------
    out
        The folder for the model, the report and a few sample scans.
    scans
        How many scans to train on. A third as many more, of other people, are the test set.
    epochs
        How long to train.
    """
    with temporary_environ(defaults=_TORCH_SWITCHES), _executor(executor, scans) as chosen:
        from rayscreen.lanes.demo import body_demo

        return body_demo(os.fspath(out), scans, epochs, chosen)


def demo_models(
    out: Location = "runs/demo", *, scans: int = 360, epochs: int = 6, executor: ExecutorName = "ray"
) -> dict[str, str]:
    """Run `demo` and train small models for the other lanes too, unless `out` has them. Return each lane's folder."""
    with temporary_environ(defaults=_TORCH_SWITCHES), _executor(executor, scans) as chosen:
        from rayscreen.lanes import demo as workflow

        return workflow.demo_models(os.fspath(out), scans, epochs, chosen)


def selftest(folder: Location = "runs", *, on_check: Callable[[Check], object] | None = None) -> list[Check]:
    """Check each node's versions, GPUs and storage, and their link, and time a few steps of every method.

    Parameters
    ----------
    folder
        A place in the storage that the nodes share. Nothing is left there.
    on_check
        A function that is given each check as it ends.
    """
    from rayscreen.engine.ray import cluster

    checks = []
    with temporary_environ(defaults=_TORCH_SWITCHES), cluster.connection():
        from rayscreen.engine.ray.selftest import selftest as run_checks
        from rayscreen.lanes.samples import sample_fits, screen_on

        for done in run_checks(os.fspath(folder), sample_fits, screen_on):
            checks.append(done)
            if on_check:
                on_check(done)
    return checks


def weights(out: Location, *names: str) -> list[str]:
    """Download pretrained weights into a folder for offline machines, and return their names.

    Parameters
    ----------
    out
        The folder to write to.
    names
        Models of the Hugging Face hub. By default, all that the default presets use.
    """
    from rayscreen.artifacts import pretrained
    from rayscreen.io.outputs import claim_folder

    defaults = (name for lane in LANES.values() if lane.pretrained for name in lane.pretrained.load())
    wanted = list(dict.fromkeys(names or defaults))
    with claim_folder(os.fspath(out)), progress.track("Downloading", len(wanted)) as report:
        for done, name in enumerate(wanted, start=1):
            pretrained.copy_to(os.fspath(out), name)
            report(done)
    return wanted


def _text(value: Any) -> Any:
    """Return a path as a string, and anything else as it is."""
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _texts(values: Any) -> list[str]:
    """Return none, one or several paths or names as a list of strings. A mapping gives one `KEY=VALUE` for each key."""
    if isinstance(values, Mapping):
        return [f"{key}={value}" for key, value in values.items()]
    return [os.fspath(value) for value in ([values] if isinstance(values, str | os.PathLike) else values or ())]


def _plain(**options: Any) -> dict[str, Any]:
    return {name: _texts(value) if name in detection.REPEATED else _text(value) for name, value in options.items()}


def _options(function: Callable[..., object], what: str, **options: Any) -> dict[str, Any]:
    return accepted_options(function, what, {name: value for name, value in _plain(**options).items() if value != []})


def _lane_verb(screener: Screener, name: str, **options: Any) -> Callable[..., Any]:
    """Return a function that a screener's lane may have, with those of the options that were given."""
    from rayscreen.lanes.loading import lane_of

    lane = lane_of(screener.model)
    require((verb := getattr(lane, name)) is not None, f"the {lane.name} lane has no `{name}`, which this needs")
    return partial(verb.load(), **_options(verb.load(), f"a {lane.name} model", **options))


def _service_config(audit: Location | None, config: Location | None) -> ServiceConfig:
    from rayscreen.service.config import ServiceConfig

    return ServiceConfig.read(_text(config), {"audit": _text(audit)} if audit else {})


def _tokens(audit: Location | None, config: Location | None) -> Tokens:
    from rayscreen.service.tokens import Tokens

    return Tokens(_service_config(audit, config).tokens_file)


def _executor(
    name: ExecutorName, inputs: Sequence[Location | None] | int, hardware: Hardware | None = None
) -> Executor:
    from rayscreen.engine.executor import choose_executor

    return choose_executor(
        name, inputs if isinstance(inputs, int) else [os.fspath(path) for path in inputs if path], hardware
    )


def _recipe(
    method: str, data: Location | Sequence[Location], options: dict[str, Any]
) -> tuple[Callable[[Run], Recipe], list[str]]:
    """Return a function that gives a method's recipe for a run, and the folders that it reads."""
    recipe, sets = find_method(method).recipe.load(), _texts(data) + _texts(options.get("data_"))
    require(bool(sets), "name the data to train on")
    own = _options(recipe, f"`train {method}`", **options | {"data_": sets[1:]})
    return partial(recipe, sets[0], **own), sets + own.get("clear", []) + own.get("unlabelled", [])


def _run(
    out: Location,
    preset: str,
    config: Mapping[str, Any] | Location | None,
    overrides: Mapping[str, Any] | None,
    epochs: int | None,
    mlflow: str | None = None,
) -> Run:
    from rayscreen.config import nested
    from rayscreen.engine.run import Run
    from rayscreen.engine.tracking import MLflow

    file, changes = (None, config) if isinstance(config, Mapping) else (_text(config), {})
    tracker = MLflow(address) if (address := mlflow or os.environ.get("MLFLOW_TRACKING_URI")) else None
    return Run(os.fspath(out), preset, file, epochs, changes=nested(changes, overrides or {}), mlflow=tracker)
