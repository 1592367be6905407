"""Downloads bars from an exchange into a file."""
