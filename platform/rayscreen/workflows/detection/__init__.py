"""The verbs that work on images with boxes."""
