"""robosuite's tasks, and the demonstrations that were recorded in them."""
