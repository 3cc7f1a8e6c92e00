"""The verbs of the body lane."""
