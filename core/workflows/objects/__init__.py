"""Object-based classification: segmenting an image, and giving each segment or parcel one class."""
