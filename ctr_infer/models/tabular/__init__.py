"""Feature-interaction rankers, for any table."""
