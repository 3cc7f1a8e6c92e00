"""The lane's data, its screener and its measures. A file's name says whether it is warm."""

from pathlib import Path

import numpy as np
from PIL import Image

from rayscreen.engine.calibration import Recalibrated
from rayscreen.engine.outcomes import Evaluation, Omissions
from rayscreen.engine.screening import Screening
from rayscreen.evaluation.evidence import Scores
from rayscreen.evaluation.summary import Summary
from rayscreen.screening.results import Finding
from rayscreen.screening.screener import Screener, Stage, name_of

LENGTH = 8


def simulate(out, count, seed, executor):
    rng = np.random.default_rng(seed)
    Path(out).mkdir(parents=True, exist_ok=True)
    for index in range(count):
        row = rng.normal(2 * (index % 2) - 1, size=LENGTH).astype(np.float32)
        (Path(out) / f"{index}-{'warm' if index % 2 else 'cold'}.row").write_bytes(row.tobytes())
    return {"rows": count}


def labelled(folder):
    files = sorted(Path(folder).glob("*.row"))
    return files, np.array(["warm" in file.name for file in files])


def read(source):
    return np.frombuffer(source if isinstance(source, bytes) else Path(source).read_bytes(), np.float32)


class ThermalScreener(Screener):
    @property
    def stages(self):
        return {"measure": Stage(lambda sources: [self._decide(source) for source in sources], ("line",))}

    def score(self, source):
        return float(self.networks("line")(read(source)[None])[0][0, 0])

    def _decide(self, source):
        score = self.score(source)
        return self.result(
            name_of(source), (Finding("warmth", score),) if score >= self.threshold else (), simulated_input=True
        )

    def rebuild(self, part, weights):
        return None

    @staticmethod
    def plot(source, result):
        return Image.new("RGB", (LENGTH, 1), "red" if result.findings else "white")


class ThermalScreening(Screening):
    def find(self, inputs):
        return [str(file) for given in inputs for file in labelled(given)[0] or [given]], []


def evaluate(model, data, executor, *, out=None, overwrite=False, threshold=None):
    (files, warm), screener = labelled(data), ThermalScreener(model, threshold=threshold)
    alarms = np.array([bool(result.findings) for result in executor.map("Screening", lambda: screener.run, files)])
    rows = [{"file": file.name, "found": bool(alarm)} for file, alarm, is_warm in zip(files, alarms, warm) if is_warm]
    metrics = {"pd": float(alarms[warm].mean()), "pfa": float(alarms[~warm].mean())}
    return Evaluation(metrics, Summary({}), Omissions(), rows.copy)


def calibrate(screener, data, target, executor):
    files, warm = labelled(data)
    scores = np.array([screener.score(file) for file in files])
    found = Scores(scores[warm], scores[~warm], real=np.empty(0))
    return Recalibrated(target.choose(found, list, "warm rows", "cold rows"), found, {}, {}, 0, Omissions())
