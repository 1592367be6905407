"""From the series of many candidates to the work that a device does."""
