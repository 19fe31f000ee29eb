"""Nightly runs, their history, bisecting and the dashboard.

The history (`storage`, `records`) gives the `state`. From that, `plan` picks the rows that are due and each one's base.
`run` races them, with `confirmation`, `bisect` and `drift`. `results` stores the night, and `issues` reports it.
"""
