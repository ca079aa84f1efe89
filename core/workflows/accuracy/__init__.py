"""Tasks that assess maps and estimate areas."""
