"""Evaluation on clips with timed labels: events found, time to alert, and false alerts an hour."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaincinv

from rayscreen.engine.executor import Executor
from rayscreen.engine.outcomes import Evaluation, Omissions
from rayscreen.engine.reporting import claim_report, write_report
from rayscreen.errors import InputError, require, some
from rayscreen.evaluation.intervals import rate_interval
from rayscreen.evaluation.summary import Summary, decimal, figure, percent, provenance
from rayscreen.io import storage, video
from rayscreen.io.images import find_images
from rayscreen.lanes.carrier.screener import CarrierScreener
from rayscreen.lanes.carrier.video.labels import Label, read_labels
from rayscreen.screening.results import Event, VideoResult

EARLY_S, LATE_S = 1.0, 2.0  # by which a true alert may come before a label's start, or after its end
_TREATMENT = "A firearm in time that was not screened counts as missed. That time is left out of the hours."


@dataclass(frozen=True)
class Judged:
    """One clip's events beside its labels."""

    result: VideoResult
    labels: Sequence[Label]

    @property
    def false_alerts(self) -> list[Event]:
        """Return the events whose alert came when no firearm was labelled."""
        return [event for event in self.result.events if not any(_is_for(event, label) for label in self.labels)]

    def event_for(self, label: Label) -> Event | None:
        """Return the first alert for a label, or else an event that an earlier label raised and that still lasts."""
        true = [event for event in self.result.events if event not in self.false_alerts]
        lasting = (event for event in true if event.alert_s <= label.start_s <= event.end_s)
        return next((event for event in true if _is_for(event, label)), None) or next(lasting, None)

    @property
    def unarmed_s(self) -> float:
        """Return the screened time in which an alert would have been false."""
        spans = [(label.start_s - EARLY_S, label.end_s + LATE_S) for label in self.labels]
        total = reached = 0.0
        for start, end in sorted([*spans, *((gap.start_s, gap.end_s) for gap in self.result.gaps)]):
            total += max(min(start, self.result.duration_s) - reached, 0)
            reached = max(reached, end)
        return total + max(self.result.duration_s - reached, 0)

    def rows(self) -> list[dict[str, Any]]:
        """Return a row for each label, and one for each false alert."""
        found = [(label, self.event_for(label)) for label in self.labels]
        rows = [self._row("found" if event else "missed", label, event) for label, event in found]
        return rows + [self._row("false alarm", event, event) for event in self.false_alerts]

    def _row(self, outcome: str, span: Label | Event, event: Event | None) -> dict[str, Any]:
        delay = round(max(event.alert_s - span.start_s, 0), 3) if event and outcome == "found" else None
        return {
            "input": self.result.input,
            "outcome": outcome,
            "label": span.label,
            "start_s": span.start_s,
            "end_s": span.end_s,
            "alert_s": event and event.alert_s,
            "time_to_alert_s": delay,
            "score": event and event.score,
        }


def _is_for(event: Event, label: Label) -> bool:
    return label.start_s - EARLY_S <= event.alert_s <= label.end_s + LATE_S


def evaluate_clips(
    screener: CarrierScreener, table: str, clear: Sequence[str], executor: Executor, out: str | None, overwrite: bool
) -> Evaluation:
    """Measure a model on the clips that a table labels, and on folders of clips with no firearm."""
    labels, omissions = _labelled_clips(table, clear)
    with claim_report(out, [], overwrite):
        reads = [screener.model.card_url, *labels]
        results = executor.map("Screening", lambda: screener.screen_video, list(labels), reads=reads)
        clips = [Judged(result, own) for result, own in zip(results, labels.values(), strict=True)]
        card, rows = screener.model.card, [row for clip in clips for row in clip.rows()]
        metrics = measure(clips) | {"model": {"id": card.id, "simulated": card.simulated}, "seen_in_training": 0}
        metrics["threshold"] = screener.threshold
        failures = ((clip.result.input, clip.result.reason, clip.result.rejected) for clip in clips)
        summary = Summary(_headlines(metrics), provenance(card, metrics, "clips"))
        evaluation = _ClipEvaluation(metrics, summary, omissions.with_failures(failures), rows.copy)
        if out:
            from rayscreen.evaluation.report import Section  # Matplotlib takes a second to import.

            errors = [tuple(row.values())[:6] for row in rows if row["outcome"] != "found"]
            header = ("Clip", "Outcome", "Label", "From (s)", "To (s)", "Alert (s)")
            table_of_errors = [header, *([("" if cell is None else cell) for cell in row] for row in errors)]
            sections = [Section("Missed firearms and false alerts", table=table_of_errors)] if errors else []
            write_report(out, evaluation, f"Video alerts with {card.id}", sections, _TREATMENT)
    return evaluation


class _ClipEvaluation(Evaluation):
    def case_rows(self) -> list[dict[str, Any]]:
        return list(self.rows())


def _labelled_clips(table: str, clear: Sequence[str]) -> tuple[dict[str, list[Label]], Omissions]:
    """Return the labels of each clip by its URL. A table may name a clip by its path, its name or its stem."""
    folder = storage.parent(table)
    urls, by_name = _clips_in(folder), defaultdict[str, list[str]](list)
    for url in urls:
        for name in {url, url.removeprefix(storage.join(folder, "")), storage.name(url), storage.stem(url)}:
            by_name[name].append(url)
    labels, missing = defaultdict[str, list[Label]](list), []
    for name, own in read_labels(table).items():
        if len(found := by_name[name.replace("\\", "/").removeprefix("./")]) > 1:
            raise InputError(f"{name} could be any of {some(found)}; give its path", table)
        if found:
            labels[found[0]] += own
        else:
            missing.append(name)
    for given in map(storage.absolute, clear):
        if not (unarmed := _clips_in(given)):
            raise InputError("holds no video", given)
        require(not any(labels.get(url) for url in unarmed), "--clear holds a clip that is labelled with a firearm")
        labels |= {url: [] for url in unarmed}
    if not labels:
        raise InputError(f"names no clip that is in its folder{f', but {some(missing)}' if missing else ''}", table)
    return labels, Omissions(unlabelled=[url for url in urls if url not in labels], without_scan=missing)


def _clips_in(folder: str) -> list[str]:
    found = find_images([folder], doubtful=False, kind=video.KIND)[0]
    return [url for url in found if video.is_video(url) and not url.endswith(video.FINDINGS_SUFFIX)]


def measure(clips: Sequence[Judged]) -> dict[str, Any]:
    """Return the metrics of some clips. The bound on false alerts is the one-sided 95% bound of a Poisson rate."""
    by_clip = [[row["time_to_alert_s"] for row in clip.rows() if row["outcome"] == "found"] for clip in clips]
    delays = [delay for own in by_clip for delay in own]
    found, labelled = np.array(list(map(len, by_clip))), np.array([len(clip.labels) for clip in clips])
    false_alerts, hours = sum(len(clip.false_alerts) for clip in clips), sum(clip.unarmed_s for clip in clips) / 3600
    unarmed = [clip.result for clip in clips if not clip.labels]
    return {
        "clips": len(clips),
        "simulated_clips": sum(clip.result.simulated_input for clip in clips),
        "events": int(labelled.sum()),
        "events_found": int(found.sum()),
        "recall": float(found.sum() / labelled.sum()) if labelled.any() else None,
        "median_time_to_alert_s": float(np.median(delays)) if delays else None,
        "p90_time_to_alert_s": float(np.quantile(delays, 0.9)) if delays else None,
        "repeated_alerts": sum(
            max(len(clip.result.events) - len(clip.false_alerts) - count, 0)
            for clip, count in zip(clips, found.tolist())
        ),
        "false_alerts": false_alerts,
        "unarmed_hours": hours,
        "false_alerts_per_hour": false_alerts / hours if hours else None,
        "false_alerts_per_hour_bound": float(gammaincinv(false_alerts + 1, 0.95)) / hours if hours else None,
        "unarmed_clips": len(unarmed),
        "unarmed_clips_alarmed": sum(result.decision == "alarm" for result in unarmed),
        "inconclusive_rate": sum(clip.result.decision == "inconclusive" for clip in clips) / len(clips),
        "unscreened_s": math.fsum(clip.result.unscreened_s for clip in clips),
        "intervals": {"recall": rate_interval(found, labelled, np.arange(len(clips)))},
        "counts": {"recall": int(labelled.sum())},
    }


def _headlines(metrics: dict[str, Any]) -> dict[str, str]:
    rate, bound = (decimal(metrics[f"false_alerts_per_hour{key}"], 1) for key in ("", "_bound"))
    return {
        "Clips": str(metrics["clips"]),
        "Events found": figure(metrics, "recall"),
        "Median time to alert (s)": decimal(metrics["median_time_to_alert_s"], 2),
        "Repeated alerts": str(metrics["repeated_alerts"]),
        "False alerts": f"{metrics['false_alerts']} in {60 * metrics['unarmed_hours']:.1f} minutes",
        "False alerts an hour": f"{rate} (at most {bound}, with 95% confidence)",
        "Unarmed clips that alarm": f"{metrics['unarmed_clips_alarmed']} of {metrics['unarmed_clips']}",
        "Inconclusive clips": percent(metrics["inconclusive_rate"]),
    }
