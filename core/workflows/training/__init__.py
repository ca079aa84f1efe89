"""Tasks that check and improve training data."""
