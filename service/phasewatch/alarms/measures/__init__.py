"""What the detectors are built from: gauges, the peaks of their past, and runs."""
