"""Gives each environment its interpreter and zygote, and joins their blocks into one catalogue."""
