"""Quality and speed of retrieval. Each module is a command."""
