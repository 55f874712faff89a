"""The parts of the input stack: an embedding for each kind of column, and history pooling."""
