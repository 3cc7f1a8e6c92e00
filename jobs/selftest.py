#!/usr/bin/env python3
"""`rayscreen selftest` as a Ray job. With no arguments it runs what config.yaml lists."""

from rayscreen.cli.jobs import run_job

if __name__ == "__main__":
    run_job(__file__)
