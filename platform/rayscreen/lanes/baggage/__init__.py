"""The baggage lane: threats in X-ray images, by Background Adaptive Faster R-CNN."""

from rayscreen import detection
from rayscreen.engine.lane import Lane, Lazy, Method

LANE = Lane(
    "baggage",
    inputs="X-ray images",
    screener=Lazy(f"{__name__}.screener:BaggageScreener"),
    screening=Lazy(f"{__name__}.screen:BagScreening"),
    methods={
        "baggage": Method(
            Lazy(f"{__name__}.recipe:BaggageRecipe"),
            "Train a detector of threats in X-ray images of bags.",
            data="Images with boxes.",
            presets=detection.PRESETS,
            options=detection.OPTIONS,
        )
    },
    evaluate=Lazy(f"{__name__}.evaluation:evaluate"),
    calibrate=Lazy(f"{__name__}.evaluation:calibrate"),
    judge=Lazy("rayscreen.detection.evaluation:judge"),
    label=Lazy("rayscreen.detection.labelling:label"),
    simulate=Lazy(f"{__name__}.simulator.data_set:simulate_baggage"),
    pretrained=Lazy(f"{__name__}.config:PRETRAINED"),
    several_parts=True,
    previews=True,
)
