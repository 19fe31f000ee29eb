"""Convs by Winograd's minimal filtering."""
