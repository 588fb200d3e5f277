"""What reads the formats of earlier releases."""
