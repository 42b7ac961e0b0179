"""The `rollbook` command. Commands import their stage only when they run."""
