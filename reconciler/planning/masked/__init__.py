"""A pull request's plan of an app that has secrets, made so that it does not depend on their values.

The deployed revision and the merge are both rendered with stand-ins, and only what differs between them is planned.
"""
