"""The library: what the command line, the daemon and pull-request plans all call."""
