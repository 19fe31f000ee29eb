"""The operating system's side: processes that leave nothing behind, git, files, the machine and the cache."""
