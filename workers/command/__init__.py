"""Runs the site's own program on one GPU, for the workload `command`."""
