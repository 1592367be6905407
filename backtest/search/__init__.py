"""The genetic search. `evolution` has its step, and `space` says what it needs to know of candidates."""
