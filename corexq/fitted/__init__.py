"""What a fit found, as frozen values that read new rows, and the file that holds them."""
