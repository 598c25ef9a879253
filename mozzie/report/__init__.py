"""The report page, its figures, and the ablation table in each of its formats."""
