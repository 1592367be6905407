"""Finds out whether this machine's GPUs work, and what they gain. It prints nothing."""
