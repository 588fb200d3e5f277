"""Finding the table in a text export."""
