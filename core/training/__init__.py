"""Checking and improving training data."""
