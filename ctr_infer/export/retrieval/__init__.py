"""What a retrieval bundle holds besides the user's graph."""
