"""Files to score, to retrieve for or to index, read as a trained model's data was."""
