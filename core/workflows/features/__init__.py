"""Tasks that make new bands."""
