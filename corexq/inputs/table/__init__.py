"""From a table of cells to levels or normal scores."""
