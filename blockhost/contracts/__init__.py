"""Exports and compares the blocks' schemas, and generates typed bindings from them."""
