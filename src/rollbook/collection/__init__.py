"""The collect stage: scripted experts in, a store of episodes out."""
