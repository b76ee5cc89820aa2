"""A model as HTML: the report page and the notebook summary."""
