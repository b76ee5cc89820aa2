"""Topic models that know more of a document than its words. ``docs/variants.md`` compares them."""
