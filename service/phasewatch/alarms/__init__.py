"""The detectors, one a module, and the life of an alarm."""
