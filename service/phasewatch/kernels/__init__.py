"""What every kernel shares: compiling, vector arithmetic and small solvers."""
