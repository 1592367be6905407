"""Sections as HTML, for the workbench and for the one-file report."""
