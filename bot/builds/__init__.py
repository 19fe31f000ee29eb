"""From a revision to an isolated environment, without touching the user's repository."""
