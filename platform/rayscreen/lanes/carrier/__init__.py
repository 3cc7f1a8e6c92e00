"""The carrier lane: firearms in photos and video, and who carries each, by E-HFPL."""

from rayscreen import detection
from rayscreen.engine.lane import Lane, Lazy, Method

LANE = Lane(
    "carrier",
    inputs="photos",
    screener=Lazy(f"{__name__}.screener:CarrierScreener"),
    screening=Lazy(f"{__name__}.screen:CarrierScreening"),
    methods={
        "firearm": Method(
            Lazy(f"{__name__}.firearms.recipe:FirearmRecipe"),
            "Train a detector of firearms in photos.",
            data="Photos with boxes.",
            presets=detection.PRESETS,
            options=detection.OPTIONS,
        ),
        "carrier": Method(
            Lazy(f"{__name__}.association.recipe:CarrierRecipe"),
            "Train the network that says who carries each firearm. hfpl and a-hfpl are the paper's simpler networks.",
            data="A table of pairs.",
            presets=("fast", "paper", "hfpl", "a-hfpl"),
            options={
                "val": "The pairs to validate on. By default a share of DATA.",
                "firearm": "The model from `train firearm` to bundle, without which this one cannot screen.",
                "people": "The person detector to bundle: a DETR by hub name or folder, or a model with a person "
                "class. By default the firearm model if it has that class, else facebook/detr-resnet-50.",
            },
        ),
    },
    evaluate=Lazy(f"{__name__}.evaluation:evaluate"),
    calibrate=Lazy(f"{__name__}.evaluation:calibrate"),
    judge=Lazy(f"{__name__}.evaluation:judge"),
    label=Lazy("rayscreen.detection.labelling:label"),
    simulate=Lazy(f"{__name__}.simulator.data_set:simulate_carrier"),
    check=Lazy(f"{__name__}.check:check"),
    score=Lazy(f"{__name__}.evaluation:score"),
    pretrained=Lazy(f"{__name__}.association.config:PRETRAINED"),
    previews=True,
)
