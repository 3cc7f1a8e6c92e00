"""What /metrics tells Prometheus."""

from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Summary

from rayscreen.service.access import Admission
from rayscreen.service.cameras import CameraStatus
from rayscreen.service.review.drift import Drift

_SECONDS = (0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    """The service's Prometheus metrics, in a registry of their own."""

    def __init__(self, admission: Admission) -> None:
        self.registry = own = CollectorRegistry()
        self.latency = Histogram(
            "rayscreen_request_seconds", "From request to answer", ["route", "status"], buckets=_SECONDS, registry=own
        )
        self.decisions = Counter(
            "rayscreen_decisions", "Answered, by lane and for whole passengers", ["lane", "decision"], registry=own
        )
        self.stage_latency = Histogram(
            "rayscreen_stage_seconds", "In a stage, with the wait for it", ["stage"], buckets=_SECONDS, registry=own
        )
        self.stage_queue = Gauge("rayscreen_stage_queue", "Parts in or waiting for a stage", ["stage"], registry=own)
        self.batch = Summary(
            "rayscreen_stage_batch", "The size of the batch that a part was in", ["stage"], registry=own
        )
        self.failures = Counter("rayscreen_stage_failures", "Timeouts and crashes", ["stage"], registry=own)
        self.replicas = Gauge("rayscreen_stage_replicas", "Running replicas", ["stage"], registry=own)
        Gauge("rayscreen_queued_requests", "Admitted and unanswered", registry=own).set_function(
            lambda: admission.requests
        )
        Gauge("rayscreen_queued_bytes", "Of those requests", registry=own).set_function(lambda: admission.bytes)
        self._camera = Gauge("rayscreen_camera", "How a camera is screened", ["camera", "measure"], registry=own)
        self._open_cases = Gauge("rayscreen_open_cases", "Awaiting a verdict", registry=own)
        self._warning = Gauge("rayscreen_drift_warning", "1 if a source has drifted", ["lane", "source"], registry=own)
        self._drift = Gauge(
            "rayscreen_drift",
            "A rate, or the median of a statistic, of a source's latest inputs and in the model's card",
            ["lane", "source", "measure", "of"],
            registry=own,
        )

    def show_cameras(self, cameras: Sequence[CameraStatus]) -> None:
        """Set the gauge of each camera's state."""
        self._camera.clear()
        for camera in cameras:
            values = {name: getattr(camera, name) for name in ("frames_per_s", "slowed", "unscreened_s")}
            for measure, value in (values | {"screening": camera.state == "screening"}).items():
                self._camera.labels(camera.name, measure).set(value)

    def show_review(self, open_cases: int, drifts: Sequence[Drift]) -> None:
        """Set the gauges that come from the review store."""
        self._open_cases.set(open_cases)
        self._warning.clear()
        self._drift.clear()
        for drift in drifts:
            self._warning.labels(*(stream := (drift.lane, drift.source or ""))).set(1 if drift.warning else 0)
            pairs = {f"{name}_rate": (rate.recent, rate.model) for name, rate in drift.rates.items()}
            pairs |= {
                name: (own.recent, own.model.median if own.model else None) for name, own in drift.statistics.items()
            }
            for measure, values in pairs.items():
                for of, value in zip(("recent", "model"), values):
                    if value is not None:
                        self._drift.labels(*stream, measure, of).set(value)
