"""Adapters that bring rows in, each over `Hub.write`."""
