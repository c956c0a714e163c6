"""How the front, the zygote and the workers talk to each other. All three load this.

The front and a worker share two pipes of `records`, which carry `messages`, two pipes of
`tickets`, and two pieces of memory, the `pulse` and the `board`. None of these is descriptor 1
or 2, so whatever a block prints is only ever a log line. The front directs the zygote over a
`control` socket.
"""
