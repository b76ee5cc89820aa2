"""The manifests. This is a package only so that its `tests` do not clash with the top ones."""
