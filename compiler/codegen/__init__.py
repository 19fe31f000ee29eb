"""From an optimised graph to machine code and a memory plan."""
