"""Spectral indices, texture and class separability."""
