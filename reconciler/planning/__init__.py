"""Values in, verdicts out: no I/O and no clock."""
