"""The verbs of the baggage lane that are its own."""
