"""The binary formats, each read by a library."""
