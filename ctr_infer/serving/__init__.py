"""A bundle behind HTTP. Needs the `serve` extra, and never imports torch."""
