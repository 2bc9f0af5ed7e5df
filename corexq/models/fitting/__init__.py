"""From rows and frozen options to a fitted value. Only these call the engine's searches."""
