"""Meta-World's 50 tasks, with repeatable starts."""
