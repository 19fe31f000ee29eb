"""Event -> job -> samples -> comment and status. Only the `actions` package knows of GitHub Actions.

A caller reads an event (`events`), turns it into a job (`planning`, or `obeying` for a command), announces it
(`publishing`), runs its shards (`running`), judges them (`concluding`) and publishes the outcome. GitHub has no
compare-and-swap, so calls that write to one pull request must take turns.
"""
