"""Gives the catalogue a load failure."""

raise RuntimeError("this file fails on purpose")
