"""Finding firearms in photos."""
