"""What a fit learns from a corpus, in passes whose memory is bounded by a partition."""
