"""Workflows that stack bands or compute new ones."""
