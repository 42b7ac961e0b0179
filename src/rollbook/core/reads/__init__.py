"""Which files a user's code reads, so that an edit of one makes its artifacts stale."""
