"""The incremental Gaussian mixture."""
