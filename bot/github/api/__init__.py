"""Clients for GitHub's REST API, and their retries."""
