"""`perfbot serve`: the bot as a GitHub App, on machines of one's own.

The server stores deliveries (`webhook`, `catching_up`), turns them into runs (`starting`), follows those (`watching`)
and reports them (`finishing`). A run is made of parts. A worker measures one part at a time (`measuring`), in a
process that has no secrets (`jail`, `inmate`). Bisects (`searching`) and `nights` hand each of their `races` to one.
"""
