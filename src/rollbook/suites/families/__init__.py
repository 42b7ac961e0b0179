"""Families of tasks for meta-learning."""
