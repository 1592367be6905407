"""The processes that search for the workbench. The server itself never forks and never starts CUDA."""
