"""The simulate stage: make a store of other people's demonstrations by simulating them."""
