"""The decisions of supervision, as a function from events and a clock to commands.

`pool.Pool` has a method for each event, and appends `commands` for its driver to carry out.
Nothing here may touch a process, a pipe, a timer or the real clock, so that tests can play
through any order of events in microseconds.
"""
