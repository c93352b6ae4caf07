"""Learning a controller from recorded data, with no simulator."""
