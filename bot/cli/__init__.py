"""Every command's arguments, progress and printing."""
