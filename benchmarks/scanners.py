"""How much of the gap to another scanner does adaptation without labels close?

    python benchmarks/scanners.py WORK STYLE STYLE STYLE [--only NAME] [--crops 7200]

Each style's folder is left out in turn. Its last third by name is the test. One model trains on the other styles, one
also has its first two thirds as --unlabelled, and one trains on those with their labels. All are the light
detector, and get as many crops.
"""

import argparse
import json
from pathlib import Path

import rayscreen
from common import LIGHT, print_table, train_here, trials, verdict

MODELS, EPOCHS = ("others", "adapted", "own"), 4


def part(style: Path, folder: Path, is_test: bool) -> str:
    images = sorted(style.absolute().glob("*.jpg"))
    if not folder.exists():
        folder.mkdir(parents=True)
        for image in images[2 * len(images) // 3 :] if is_test else images[: 2 * len(images) // 3]:
            for file in (image, image.with_suffix(".xml")):
                (folder / file.name).symlink_to(file)
    return str(folder)


def trial(work: Path, styles: list[Path], name: str, crops: int) -> dict:
    left_out, model = name.rsplit("-", 1)
    style = next(style for style in styles if style.name == left_out)
    site, test = (part(style, work / name / folder, folder == "test") for folder in ("site", "test"))
    data = [site] if model == "own" else [str(other) for other in styles if other != style]
    options = {"data_": data[1:], "unlabelled": [site] if model == "adapted" else []}
    budget = LIGHT | {"schedule.epochs": EPOCHS, "augmentation.most_crops": crops // EPOCHS}
    trained = train_here("baggage", data[0], work / name / "model", "fast", budget, **options)
    metrics = rayscreen.evaluate(trained.url, test).metrics
    return {"ap50": metrics["ap50"], "inconclusive": metrics["inconclusive"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("styles", type=Path, nargs="+")
    parser.add_argument("--only")
    parser.add_argument("--crops", type=int, default=7200)
    parser.add_argument("--trial", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.trial:
        print(json.dumps(trial(given.work, given.styles, given.trial, given.crops)))
        return
    names = [given.only] if given.only else [style.name for style in given.styles]
    results = trials(given.work, [f"{name}-{model}" for name in names for model in MODELS])
    scores = {name: [results[f"{name}-{model}"]["ap50"] for model in MODELS] for name in names}
    print_table(["Left out", *MODELS], [[name, *(f"{ap50:.3f}" for ap50 in row)] for name, row in scores.items()])
    verdict({f"{name}: half of the gap is closed": 2 * row[1] >= row[0] + row[2] for name, row in scores.items()})


if __name__ == "__main__":
    main()
