"""The command line and the web UI. They hold no trading or search logic."""
