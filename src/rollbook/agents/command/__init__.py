"""Agents that are trained and served by shell commands."""
