"""Converts what older releases saved, once, as it is loaded."""
