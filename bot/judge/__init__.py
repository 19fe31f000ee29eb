"""Pure functions from samples to verdicts. docs/verdicts.md explains the rules."""
