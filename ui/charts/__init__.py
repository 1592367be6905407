"""Plotly figures, drawn the same way in the workbench and the report."""
