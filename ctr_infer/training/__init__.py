"""From a data set to a run: the loop, its metrics, and the folder that keeps the result."""
