"""Worker processes and the paired schedule, which give raw samples."""
