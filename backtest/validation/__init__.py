"""Telling an edge from luck. docs/validation.md gives the methods."""
