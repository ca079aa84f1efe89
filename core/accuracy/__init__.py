"""Error matrices, accuracy and area estimates, sampling designs, and tests between maps, all on arrays."""
