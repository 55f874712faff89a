"""Models that find candidates in the whole catalogue."""
