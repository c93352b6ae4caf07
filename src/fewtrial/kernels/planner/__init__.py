"""The Planner: its model, its policy and the rollouts that join them."""
