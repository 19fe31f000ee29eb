"""The bot under GitHub Actions: the workflows' steps, and `perfbot init`, which writes the workflows."""
