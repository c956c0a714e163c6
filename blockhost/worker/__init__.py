"""The processes that run blocks, their protocol and the pool that supervises them."""
