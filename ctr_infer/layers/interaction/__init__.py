"""Layers that combine the fields of one row."""
