"""Keeps workers alive and gets every run to its end. No process that has a block loads this.

`scheduling` makes all decisions and does no I/O. The modules beside it own the processes, pipes
and timers: they report what happens to `scheduling`, and carry out its commands.
"""
