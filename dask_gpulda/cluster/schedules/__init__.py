"""The orders in which shards meet blocks."""
