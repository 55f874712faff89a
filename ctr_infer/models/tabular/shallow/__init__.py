"""Those without an MLP."""
