"""The generate stage: make many episodes of a few demonstrations.

The method follows MimicGen (Mandlekar et al., 2023). `segments` cuts each demonstration into parts
that are each relative to one object, `transfer` moves a part to where that object is in a new
start, `attempts` plays the parts, and `run` keeps the successes.
"""
