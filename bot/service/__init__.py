"""`perfbot serve`: the bot as a GitHub App, on machines of one's own.

`web.webhook` stores each delivery in a durable queue (`db.queues`). On the server, `runs.pull_requests` turns it into
a run and reports that, and `runs.monitor` follows or cancels it. A run is made of parts. A worker measures one part
at a time (`worker.measure`), in a sandbox that has no secrets. Bisects and nights hand each of their races to a worker
(`runs.searches`). What a command does, and how a status is chosen, is in `bot.github`.
"""
