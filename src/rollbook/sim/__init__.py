"""One rollout loop, and on it: collect, render, re-simulate and evaluate."""
