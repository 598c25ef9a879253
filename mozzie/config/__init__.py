"""Settings: frozen models, and the YAML files that fill them."""
