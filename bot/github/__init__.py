"""What the bot does on a pull request, whether Actions or the service runs it.

An event (`api.events`) becomes a job (`jobs`). A comment is read by `command_parser` and carried out by
`command_handlers`, which has `/benchmark cancel` and `accept`. A machine gets the job's `commits` and measures them.
The samples become an outcome (`results`), which `publishing` puts in `comments` and in the commit's `status`.

GitHub has no compare-and-swap, so calls that write to one pull request must take turns.
"""
