"""Control loops: a regulator designed on the model's slopes, and tuned against steps, loads and doubt."""
