"""Generators of vector code, one for each kind of loop nest, shared by all targets."""
