"""What the twins' samplers share: their protocol, cuts, counts, priors and random numbers."""
