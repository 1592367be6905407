"""Turns files and DataFrames into rows of times and numbers."""
