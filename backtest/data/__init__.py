"""Bars: reading them, checking them, and choosing a span."""
