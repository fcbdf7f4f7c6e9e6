"""A guided tour: real commits through the real code, on a sandbox."""
