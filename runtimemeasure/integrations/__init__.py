"""Other libraries, on the core's own calls."""
