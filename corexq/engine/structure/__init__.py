"""The search for groups of columns, which discrete and continuous factors share."""
