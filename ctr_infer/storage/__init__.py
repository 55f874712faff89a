"""Runs and bundles on disk: folders that appear whole, and prove that they still are."""
