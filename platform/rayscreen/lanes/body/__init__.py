"""The body lane: millimetre-wave scans to a probability for each of 17 zones, or single images to boxes."""

from rayscreen import detection
from rayscreen.engine.lane import Lane, Lazy, Method

OPTIONS = {
    "labels": "The label file. By default labels.csv among the scans.",
    "clear": "A folder of threat-free scans, which need no labels. It may repeat.",
    "refine": "What makes the views' joints agree: ransac, vpose or none. By default ransac, or vpose with --vpose.",
    "pose": "Where joints come from: a model folder, a COCO heatmap network (.onnx) or a table of keypoints.",
    "vpose": "A model folder whose VPose replaces the shipped one.",
    "scanner": "A scanner profile (YAML), for formats that carry none.",
    "from_": "A model folder to fine-tune.",
}

LANE = Lane(
    "body",
    inputs="body scans",
    screener=Lazy(f"{__name__}.screener:BodyScreener"),
    screening=Lazy(f"{__name__}.screen:ScanScreening"),
    methods={
        "raadnet": Method(
            Lazy(f"{__name__}.raadnet.recipe:RaadNetRecipe"),
            "Train the RaadNet ensemble, which finds threats in 17 body zones.",
            data="A crop store, or a folder of labelled scans.",
            presets=("fast", "paper", "gpu"),
            options=OPTIONS,
        ),
        "concealed": Method(
            Lazy(f"{__name__}.concealed.recipe:ConcealedRecipe"),
            "Train a detector of objects under clothing, in single millimetre-wave or terahertz images.",
            data="Body images with boxes.",
            presets=detection.PRESETS,
            options=detection.OPTIONS,
            instead={
                "inputs": "single body images",
                "screener": Lazy(f"{__name__}.concealed.screener:ConcealedScreener"),
                "screening": Lazy(f"{__name__}.concealed.verbs:ConcealedScreening"),
                "evaluate": Lazy(f"{__name__}.concealed.verbs:evaluate"),
                "calibrate": Lazy("rayscreen.detection.evaluation:calibrate"),
                "judge": Lazy("rayscreen.detection.evaluation:judge"),
                "label": Lazy("rayscreen.detection.labelling:label"),
                "simulate": Lazy(f"{__name__}.simulator.data_set:simulate_images"),
            },
        ),
        "pose": Method(
            Lazy(f"{__name__}.pose.recipe:PoseRecipe"),
            "Train the pose network on simulated scans, or adapt it to a new scanner without labels.",
            data="A folder of scans.",
            presets=("fast",),
            options={name: OPTIONS[name] for name in ("scanner", "from_")},
        ),
        "vpose": Method(
            Lazy(f"{__name__}.vpose.recipe:VPoseRecipe"),
            "Train VPose, which makes the joints of all views agree.",
            data="A folder of scans, which need no labels.",
            options={name: OPTIONS[name] for name in ("pose", "scanner", "from_")},
        ),
    },
    evaluate=Lazy(f"{__name__}.evaluation:evaluate"),
    calibrate=Lazy(f"{__name__}.evaluation:calibrate"),
    judge=Lazy(f"{__name__}.evaluation:judge"),
    label=Lazy(f"{__name__}.labelling:label"),
    simulate=Lazy(f"{__name__}.simulator.data_set:simulate_body"),
    check=Lazy(f"{__name__}.check:check"),
    score=Lazy(f"{__name__}.score:score"),
    pretrained=Lazy(f"{__name__}.raadnet.config:PRETRAINED"),
)
