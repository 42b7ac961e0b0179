"""The checks that `rollbook validate` runs before anything reads a dataset."""
