"""A project folder: its parameters, its plan, and the bridges to Snakemake and DVC."""
