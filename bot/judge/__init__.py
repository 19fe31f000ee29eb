"""Pure functions from samples to verdicts. docs/concepts/verdicts.md explains the rules."""
