"""The only code that holds futures: placement, epochs, recovery and checkpoints."""
