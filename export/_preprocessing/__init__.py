"""The ways to prepare a model's input, and the search among them."""
