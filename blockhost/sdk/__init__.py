"""The classes and helpers that blocks are written with. Import them from `blockhost`."""
