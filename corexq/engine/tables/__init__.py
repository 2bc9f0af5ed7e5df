"""From a table to its tree. `pipeline` has the steps in order, and each has a file or a folder."""
