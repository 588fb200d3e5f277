"""Bounds on what a slow, silent or hasty peer can take from the server."""
