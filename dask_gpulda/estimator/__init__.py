"""Between `LDA` and the rest: its parameters, inputs, outputs and progress."""
