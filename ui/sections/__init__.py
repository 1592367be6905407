"""What is said about a result, once. The terminal, the report and the workbench each render these sections."""
