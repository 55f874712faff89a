"""The checks that a graph passes before its bundle appears."""
