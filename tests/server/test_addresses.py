import pytest

from blockhost._errors import ConfigError
from blockhost.server.addresses import Address


@pytest.mark.parametrize(
    ("text", "shown", "local"),
    [
        ("127.0.0.2:1", "127.0.0.2:1", True),
        ("localhost:0", "localhost:0", True),
        ("[::1]:80", "[::1]:80", True),
        ("unix:///run/a.sock", "unix:/run/a.sock", True),
        ("unix:a.sock", "unix:a.sock", True),
        (":50051", "0.0.0.0:50051", False),
        ("[::]:1", "[::]:1", False),
        ("192.0.2.1:1", "192.0.2.1:1", False),
    ],
)
def test_only_loopback_and_sockets_are_local(text, shown, local):
    address = Address.parse(text)
    assert (str(address), address.is_local()) == (shown, local)


@pytest.mark.parametrize(
    "text", ["", "host", "h:65536", "h:-1", "http://h:1", "unix:", "unix:" + "x" * 200]
)
def test_what_is_no_address_is_explained(text):
    with pytest.raises(ConfigError) as caught:
        Address.parse(text)
    assert caught.value.hint
