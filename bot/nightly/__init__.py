"""Nightly runs, their history, bisecting and the dashboard: thin callers of the pipeline."""
