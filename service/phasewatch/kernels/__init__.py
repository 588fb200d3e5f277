"""What every kernel shares: compiling, typed state, vector arithmetic, delay lines and solvers."""
