"""The verbs of the carrier lane that are its own."""
