"""The one pipeline, from a request to samples. Every command, workflow and service run goes through it."""
