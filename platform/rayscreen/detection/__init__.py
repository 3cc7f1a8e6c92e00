"""The Faster R-CNN that the baggage and carrier lanes share, with its training, screening and metrics."""
