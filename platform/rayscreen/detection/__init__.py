"""The detectors that the lanes share, with their training, screening and metrics."""

PRESETS = ("fast", "paper", "transformer", "gpu")
# Help texts for the options that all detector training methods share.
OPTIONS = {
    "data_": "A further data set. A class that one set never labels is unknown there, and not absent. It may repeat.",
    "classes": "OLD=NEW renames a class of the data, or merges it into another. It may repeat.",
    "val": "The images to validate on. By default a share of DATA.",
    "clear": "A folder of threat-free images, which need no annotations. It may repeat.",
    "unlabelled": "A folder of a site's images to adapt to, which may hold threats. It may repeat.",
    "from_": "A model folder to fine-tune.",
}
REPEATED = ("data_", "classes", "clear", "unlabelled")  # the options that take a list
