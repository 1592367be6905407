"""Where candidates are simulated: in this process, or in a pool of workers."""
