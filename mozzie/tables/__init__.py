"""Label tables: reading them as people keep them, and writing results."""
