"""Splits, vocabularies and the catalogue; the encoded rows on disk, and their cache."""
