"""What each column of a relation is, and which of them a model may read."""
