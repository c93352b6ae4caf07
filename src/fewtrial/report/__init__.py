"""Pictures of what an agent has learned, and the page that gathers them."""
