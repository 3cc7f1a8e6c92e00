#!/usr/bin/env python3
"""`rayscreen tune` as a Ray job."""

from rayscreen.cli.jobs import run_job

if __name__ == "__main__":
    run_job(__file__)
