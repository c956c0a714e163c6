"""The messages between the front, the zygote and the workers, and the pipes that carry them."""
