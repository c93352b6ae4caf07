"""From logs to a model, and on to a controller."""
