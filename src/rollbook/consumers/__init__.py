"""Exports for the programs that train on them. Each program has one file here."""
