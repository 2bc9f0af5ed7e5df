"""Reading tables and corpora, and writing results and model files."""
