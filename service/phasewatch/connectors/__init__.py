"""Adapters that bring rows in from other systems, and carry alarms out to them."""
