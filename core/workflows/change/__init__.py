"""Change between two dates, from two maps or from two images."""
