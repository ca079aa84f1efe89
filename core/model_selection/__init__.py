"""Testing and choosing methods: cross-validation, band searches and the automatic classifier."""
