"""Tells people what has gone wrong with an app, and that it has recovered, once each."""
