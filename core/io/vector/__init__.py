"""Reading vector layers, and finding the pixels under their features."""
