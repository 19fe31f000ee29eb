"""Running untrusted programs so that they leak nothing and leave nothing behind."""
