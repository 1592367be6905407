"""The built-in strategies, one a file and named after it. Each would work as a user's own file."""
