"""Asks the cluster everything that planning needs to know."""
