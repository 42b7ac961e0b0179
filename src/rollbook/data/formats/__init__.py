"""A folder for each format, and beside them the modules that their readers and writers share."""
