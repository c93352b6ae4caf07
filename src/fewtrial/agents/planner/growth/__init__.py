"""What the Planner grows into where equations and a gated law fall short: networks, improved by their gradients."""
