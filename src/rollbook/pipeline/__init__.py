"""Parameters, artifact keys and the jobs that Snakemake and the command line run."""
