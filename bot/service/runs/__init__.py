"""A run on the server, from a delivery to its result on GitHub."""
