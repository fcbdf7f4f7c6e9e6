"""Which hooks a deploy runs, in what order, and which of their objects it may delete."""
