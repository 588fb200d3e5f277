"""A block of rows: its channels, times and gaps, from arrays and data frames."""
