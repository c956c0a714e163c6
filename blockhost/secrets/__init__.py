"""Where credentials are kept. No process that runs a block loads this."""
