"""General metrics, folds, calibration and the report's frame."""
