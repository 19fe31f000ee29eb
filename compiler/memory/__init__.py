"""Decides where each tensor lies. It asks kernels which layouts they can read, so it comes after the graph passes."""
