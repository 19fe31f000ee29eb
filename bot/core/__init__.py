"""What every other layer shares: errors, the config, and the records that are stored."""
