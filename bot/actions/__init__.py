"""The bot under GitHub Actions: the `steps` for pull requests, the `nightly_steps`, and `init`, which writes them."""
