"""The report stages: saved records in, pages and tables out."""
