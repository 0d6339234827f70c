"""Turn marks into numbers: pairing, nesting, steps and collection."""
