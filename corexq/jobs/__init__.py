"""What the commands do. Each has a module with `run(options)`."""
