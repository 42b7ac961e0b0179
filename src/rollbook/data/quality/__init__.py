"""Find the bad demonstrations in sound files, by holding each episode against its like."""
