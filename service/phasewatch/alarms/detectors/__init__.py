"""The detectors: a memory of what is normal for each channel, and the episodes that leave it."""
