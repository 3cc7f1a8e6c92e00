"""A bag model's accuracy beside the newest nano YOLO's, trained on the same images for the same time.

    python benchmarks/yolo.py WORK MODEL SIXRAY PYTHON_WITH_ULTRALYTICS --minutes 20 [--weights yolo26n.pt]

`--minutes` is how long MODEL took to train, on as many cores as this may use. Without `--weights`, YOLO starts from
random ones. It is under the AGPL, so it has an environment of its own.
"""

import argparse
import shutil
from pathlib import Path

import rayscreen
from common import print_table, verdict
from peers import YOLO, ultralytics
from rayscreen.detection.config import DetectorConfig
from rayscreen.detection.data.sets import labelled_images
from rayscreen.io.annotations.writing import WRITERS

_PROGRAM = """
import json, sys
from ultralytics import YOLO
start, data, size, minutes, images, out = json.loads(sys.argv[1])
model = YOLO(start)
model.train(data=data, imgsz=size, time=minutes / 60, batch=16, workers=0, val=False, plots=False, cache="ram")
entries = []
for url in images:
    (found,) = model.predict(url, imgsz=size, conf=0.001, verbose=False)
    for (x, y, right, bottom, score, kind) in found.boxes.data.tolist():
        box = [x, y, right - x, bottom - y]
        entries.append(dict(image_id=url, file_name=url, category_name=found.names[kind], bbox=box, score=score))
json.dump(entries, open(out, "w"))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("work", "model", "sixray", "python"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--weights", default=YOLO)
    given = parser.parse_args()
    (train, test), work = (
        [
            labelled_images(str(given.sixray / name), [str(given.sixray / f"clear_{name}")])
            for name in ("train", "test")
        ],
        given.work.absolute(),
    )
    writer, screener = WRITERS["yolo"], rayscreen.load(given.model)
    (work / writer.images).mkdir(parents=True, exist_ok=True)
    for image in train.images:
        shutil.copy(image.url, work / writer.images)
    writer.write(str(work), [image for image in train.images if image.labels], screener.classes, "SIXray")
    with (work / "data.yaml").open("a") as file:
        file.write(f"val: {writer.images}\n")
    side = DetectorConfig.of(screener.model.card).size
    settings = [given.weights, str(work / "data.yaml"), side + -side % 32, given.minutes]
    ultralytics(given.python, _PROGRAM, [*settings, [image.url for image in test.images], str(work / "found.json")])
    data, clear = given.sixray / "test", given.sixray / "clear_test"
    ours = rayscreen.evaluate(given.model, data, clear=clear).metrics
    theirs = rayscreen.score(data, work / "found.json", clear=clear).metrics
    rows = [[name, f"{own['ap50']:.3f}", f"{own['ap']:.3f}"] for name, own in (("rayscreen", ours), ("YOLO", theirs))]
    print_table(["Detector", "AP50", "AP"], rows)
    verdict({"more accurate than YOLO": ours["ap50"] > theirs["ap50"]})


if __name__ == "__main__":
    main()
