"""How a channel's prediction uses the other columns of its table."""
