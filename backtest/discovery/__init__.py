"""From a search with conditions to a few different strategies: choosing them, judging them, and writing their files."""
