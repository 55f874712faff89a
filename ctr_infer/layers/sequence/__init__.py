"""Layers that read a history step by step."""
