"""Results as sections of text and figures, and the one-file report. The workbench shows the same sections."""
