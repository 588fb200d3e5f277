"""A scan as one self-contained HTML page, and as CSV."""
