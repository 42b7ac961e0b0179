"""Datasets in buckets, on web servers and on the Hugging Face Hub: fetching and publishing."""
