"""From users' data to the batches that the engine reads."""
