"""Finding and decoding photos and videos."""
