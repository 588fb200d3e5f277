"""One file format a module, each read by a library."""
