"""What the compiled models share: compiling, vector arithmetic and regression."""
