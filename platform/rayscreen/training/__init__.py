"""The Task interface and the one training loop."""
