"""The intermediate representation: a graph of a few typed ops."""
