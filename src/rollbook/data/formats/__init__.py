"""Outside formats. Each converts episodes and knows no other format."""
