"""Topics: factors that are present or absent, over words that are present or absent."""
