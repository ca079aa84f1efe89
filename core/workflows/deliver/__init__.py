"""Deliverables: what a client receives with a map."""
