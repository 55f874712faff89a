"""Those with an MLP."""
