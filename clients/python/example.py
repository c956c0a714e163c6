"""Starts a host with the starter blocks, and streams the rows of a table through it."""

from blockhost.client import Client, start_host

TABLE = "city,people\nOslo,717710\nBergen,291940\n"

with start_host() as host, Client(host.address) as client:
    for output in client.stream("CsvRowsBlock", {"text": TABLE}):
        print(output.name, output.json)
