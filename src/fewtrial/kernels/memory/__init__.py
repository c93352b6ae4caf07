"""The memories that a user can give an agent."""
