"""Questions asked of a fit: its size, stability, short forms and coherence."""
