"""Reads times, however they are written."""
