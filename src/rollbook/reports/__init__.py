"""The report stage: saved records in, summaries out."""
