"""The arithmetic of a plant's model: its equations, free runs, Kalman filters and stepwise regression."""
