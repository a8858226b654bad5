"""The dock's side tools, each with its own widgets."""
