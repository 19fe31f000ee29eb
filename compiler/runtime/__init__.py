"""Loads compiled models and runs them."""
