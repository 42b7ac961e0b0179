"""The generate stage: make many episodes of a few demonstrations.

The method follows MimicGen (Mandlekar et al., 2023). `segments` cuts each demonstration into parts
that are each relative to one object, `paths` tidies them, and `transfer` moves one to where its
object is in a new start. `attempts` plays them by `following`, and `run` keeps the successes.
"""
