"""One function per verb; the command line, jobs and Python call these."""
