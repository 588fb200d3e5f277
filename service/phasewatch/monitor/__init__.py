"""A predictor and its detectors, with no I/O: what `detect`, `scan` and a session run."""
