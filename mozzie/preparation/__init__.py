"""Media to network inputs, decoded once into the cache."""
