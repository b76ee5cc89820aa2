"""Statistics of topics in a corpus, with their uncertainty, and the formulas that describe them."""
