"""Every Matplotlib figure."""
