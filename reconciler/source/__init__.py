"""From a git repository to manifests, apps and policies."""
