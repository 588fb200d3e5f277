"""What every connection passes through: bounds on slow or hasty peers, and the access log."""
