"""The engine: from sources and a recipe to a result."""
