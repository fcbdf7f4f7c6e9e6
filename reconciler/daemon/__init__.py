"""`reconciler run`: the service that deploys pushes, repairs drift and reports on pull requests."""
