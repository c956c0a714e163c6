"""The zygote and the worker process. The front never loads this."""
