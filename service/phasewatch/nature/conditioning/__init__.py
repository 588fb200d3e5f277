"""Undoing what sensors and loggers did to a window, before it is tested."""
