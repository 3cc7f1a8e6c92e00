"""Screening over HTTP, as one Ray Serve graph."""
