"""What is traded: the markets of a job, and what trading them costs."""
