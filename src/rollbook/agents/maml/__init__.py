"""Model-agnostic meta-learning with TRPO."""
