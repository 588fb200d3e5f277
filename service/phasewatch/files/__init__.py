"""Finding the table of channels in a file that a person or an instrument saved."""
