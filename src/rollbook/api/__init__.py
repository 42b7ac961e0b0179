"""The stages on plain paths, outside any project."""
