"""The algorithms that turn a map into tables and layers for a client."""
