"""The service's two listeners: one for GitHub, and one for people."""
