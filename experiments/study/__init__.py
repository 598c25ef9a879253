"""What `train`, `ablate` and `tune` share: the run folder, the trials and the workers."""
