"""Camera video: frames are sampled and firearms tracked, so that one armed person raises one timed alert."""
