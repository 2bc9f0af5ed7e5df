"""A factor that is a place on a curve through its columns, which may rise and fall along it."""
