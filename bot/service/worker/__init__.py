"""Measuring, on a machine that runs pull requests' code in a sandbox."""
