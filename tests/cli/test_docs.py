"""The commands and programs of the manual, as it gives them."""

import re
import runpy
import shlex
import shutil
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest

from rayscreen.cli.main import create_app, run
from rayscreen.engine.local import LOCAL
from rayscreen.engine.run import Run
from support import ROOT

app = create_app()
GENERATORS = runpy.run_path(str(ROOT / "docs/generate.py"))["PAGES"]
GENERATED = {ROOT / "docs/reference" / name for name in GENERATORS}  # These exist only after `make docs`.
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/**/*.md")) - GENERATED)]
COMMANDS = sorted(name for name in app if not name.startswith("-"))
# These need a server or a cluster. They are parsed here, and run by the tests of those.
NOT_HERE = re.compile(r"^(serve|demo|selftest|weights|export-cases|import-cases) |(s3|rtsp)://")


def commands(text: str) -> list[list[str]]:
    return [shlex.split(line) for line in re.findall(r"^rayscreen ([^#\n]+)", text, re.MULTILINE)]


def test_every_command_has_an_example_in_its_help_and_every_documented_one_parses(cli):
    examples = [re.findall(r"Example: (rayscreen .+)", cli(name, "--help").out)[0] for name in COMMANDS]
    found = commands("\n".join([*examples, *(page.read_text() for page in PAGES)]))
    assert [words[0] for words in found[: len(COMMANDS)]] == COMMANDS and len(found) > 50
    for words in found:
        app.parse_args(words, exit_on_error=False)


def test_every_link_leads_to_a_heading_or_a_file():
    for page in PAGES:
        for file, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists() or target in GENERATED, (page.name, file)
            headings = re.findall("^#+ (.+)", target.read_text(), re.MULTILINE) if anchor else []
            anchors = [re.sub("[^a-z0-9-]", "", heading.lower().replace(" ", "-")) for heading in headings]
            assert not anchor or anchor in anchors, (page.name, file, anchor)


def test_every_page_is_linked_from_the_menu_of_the_site():
    listed = re.findall(r'"([^"]+\.md)"', (ROOT / "zensical.toml").read_text())
    assert {ROOT / "docs" / name for name in listed} == {*PAGES[1:], *GENERATED}


@pytest.fixture
def supplies(small_data, models, other_photos):
    """For each name that the manual gives to an input, a way to make a small one. `model` depends on the lane."""
    scans, bags, photos = (Path(small_data[method]) for method in ("raadnet", "baggage", "carrier"))

    def link(source):
        return lambda path: path.symlink_to(source)

    def by(*words):
        return lambda path: run([str(word).format(path) for word in words])

    def unlabelled(path):
        shutil.copytree(scans, path, ignore=shutil.ignore_patterns("truth"))

    def pairs(path):
        shutil.copy(photos / "pairs.csv", path)
        if not Path("images").exists():
            Path("images").symlink_to(photos / "images")

    def scored_pairs(path):
        path.write_text((photos / "pairs.csv").read_text().replace("carried", "score"))

    made = {
        "scans test-scans new-scans more-scans": link(scans),
        "site-scans": unlabelled,
        "scan.aps": link(next(scans.glob("*.aps"))),
        "labels.csv": link(scans / "labels.csv"),
        "crops site-crops": by("preprocess", scans, "{}"),
        "submission.csv": by("screen", models["body"], scans, "--out", "{}"),
        "labelled.csv": by("segment", scans, "--out", "{}"),
        "bags staged staged-bags": link(bags / "train"),
        "checkpoint checkpoint-bags": link(bags / "clear_train"),
        "test-bags new-bags site-bags images": link(bags / "test"),
        "test-clear site-clear": link(bags / "clear_test"),
        "predictions.json": by("screen", models["baggage"], bags / "test", "--out", "{}"),
        "bag-model new-model": link(models["baggage"]),
        "photos firearm-photos": link(photos),
        "ordinary-photos": lambda path: shutil.copytree(other_photos / "images", path, ignore=_all_but_unarmed),
        "pairs.csv test-pairs.csv": pairs,
        "predictions.csv": scored_pairs,
        "person_keypoints.json": link(photos / "person_keypoints.json"),
        "vpose.yaml": lambda path: path.write_text("{}"),
    }
    return {name: make for names, make in made.items() for name in names.split()}


def _all_but_unarmed(folder, names):
    return [name for name in names if not name.endswith(".jpg") or int(name[-9:-4]) % 4 != 3]


def _blocks():
    for page in (page for page in PAGES if page.stem != "performance"):
        blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
        is_tutorial = page.parent.name == "tutorials"  # Each of its steps uses what the earlier ones wrote.
        for block in ["".join(blocks)] if is_tutorial else blocks:
            if lines := [words for words in commands(block) if not NOT_HERE.search(" ".join(words))]:
                trains = any(words[0] == "train" for words in lines) and page.name != "README.md"
                name = f"{page.stem}-{'tutorial' if is_tutorial else lines[0][0]}"
                yield pytest.param(page.stem, lines, id=name, marks=[pytest.mark.slow] if trains else [])


def _outputs(words):
    """The names that a command writes to."""
    if "--print-config" in words:
        return set()
    at = {"simulate": 2, "preprocess": 2, "train": 3, "calibrate": 3, "label": 3, "export": 2}.get(words[0])
    options = {name for option, name in pairwise(words) if option in ("--out", "--pictures", "--picture")}
    return options | ({words[at]} if at else set())


@pytest.mark.usefixtures("sent_away")
@pytest.mark.parametrize(("page", "lines"), list(_blocks()))
def test_a_block_of_commands_runs_as_written(cli, page, lines, supplies, models, tmp_path, monkeypatch):
    """But for its length: data sets are small, and training is one epoch of small crops."""
    configure = Run.configure

    def briefly(self, presets):
        small = {"size": 128, "augmentation": {"crop": 64}} if hasattr(presets["fast"], "augmentation") else {}
        return configure(replace(self, epochs=1 + self.resume, changes=small, config_file=None), presets)

    monkeypatch.setattr(Run, "configure", briefly)
    monkeypatch.setattr("rayscreen.engine.executor.choose_executor", lambda *_: LOCAL)  # also for several workers
    monkeypatch.setattr("rayscreen.engine.calibration.trials_needed", lambda rate: 1)
    monkeypatch.chdir(tmp_path)
    lane = {"baggage": "baggage", "detectors": "baggage", "carrier": "carrier", "video": "carrier"}.get(page, "body")
    supplies = supplies | {"model": lambda path: path.symlink_to(models[lane])}
    for words in lines:
        for word in set(words[1:]) & supplies.keys() - _outputs(words):
            if not Path(word).exists():
                supplies[word](tmp_path / word)
        count = "1" if "--video" in words else "12"
        cli(*(count if option in ("--count", "--people") else word for option, word in pairwise(["", *words])))
        assert all(Path(name).exists() for name in _outputs(words))


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_of_a_page_runs_as_written(page, model, samples, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("model").symlink_to(model)
    Path("scan.aps").symlink_to(samples["body"]["alarm"])
    exec(re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1], {})
    assert capsys.readouterr().out.startswith("alarm")
