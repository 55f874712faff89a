"""Rankers that follow a user's behaviour sequence."""
