"""Nightly runs, their history, bisecting and the dashboard.

The history (`storage`, `records`) gives the `state`. From that, `plan` picks the rows that are due and each one's base.
`races` measures them, with `bisect`. `night` stores the result, and `issues` reports it.
"""
