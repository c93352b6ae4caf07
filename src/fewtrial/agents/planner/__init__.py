"""The Planner: experience, the model fitted to it, and the search for a policy inside that model."""
