"""The LightningModules, their networks and their losses."""
