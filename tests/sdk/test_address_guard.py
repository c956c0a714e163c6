"""The guard's decisions, through its pure functions. Nothing here opens a connection."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blockhost.model.allow_list import AllowList
from blockhost.model.urls import normal_host, parse_url, wire_form
from blockhost.sdk.http.address_guard import AddressRefused, is_blocked, is_trusted, permitted

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)

PUBLIC = "203.0.113.7"
BLOCKED_RANGES = """0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12
192.0.0.0/24 192.168.0.0/16 198.18.0.0/15 224.0.0.0/4 240.0.0.0/4 ::/128 ::1/128 ::/96 fc00::/7
fe80::/10 fec0::/10 ff00::/8 2001::/32 64:ff9b:1::/48 ::ffff:0:0:0/96"""


@pytest.mark.parametrize("network", BLOCKED_RANGES.split())
def test_both_ends_of_a_reserved_range_are_blocked(network):
    assert is_blocked(ip_network(network)[0])
    assert is_blocked(ip_network(network)[-1])


@pytest.mark.parametrize("address", [PUBLIC, "172.32.0.0", "100.128.0.0", "2001:db8::1"])
def test_other_addresses_are_not(address):
    assert not is_blocked(ip_address(address))


@seeded
@given(st.ip_addresses(v=4) | st.ip_addresses(network="10.0.0.0/8"))
def test_an_ipv6_wrapping_is_judged_by_the_address_inside(address):
    six_to_four = IPv6Address(0x2002 << 112 | int(address) << 80 | 1)
    for wrapped in (f"::ffff:{address}", f"64:ff9b::{address}", six_to_four):
        assert is_blocked(IPv6Address(wrapped)) == is_blocked(address)


@seeded
@given(st.integers(0, 2**32 - 1))
def test_every_spelling_of_an_ipv4_address_has_one_normal_form(number):
    a, b, c, d = number.to_bytes(4)
    for spelling in (number, hex(number), f"0{a:o}.0X{b:x}.{c}.{d}.", f"{a}.{number & 0xFFFFFF}"):
        assert normal_host(str(spelling)) == str(IPv4Address(number))


@pytest.mark.parametrize(
    ("given_url", "expected"),
    [
        ("example.com/a/", "http://example.com/a/"),
        ("localhost:11434", "http://localhost:11434"),
        (" HTTPS://User:pw@Example.COM.:8443/A?b=/ ", "https://example.com:8443/A?b=/"),
        ("http://straße.example/", "http://xn--strae-oqa.example/"),
        ("http://\uff11\uff12\uff17\u3002\uff10.0.1/", "http://127.0.0.1/"),
        ("http://[0:0::1]:80/", "http://[::1]:80/"),
        ("http://my_service/ä b?c=%2F%zz#top", "http://my_service/%C3%A4%20b?c=%2F%25zz"),
    ],
)
def test_urls_are_normalised(given_url, expected):
    assert wire_form(parse_url(given_url)) == expected


@pytest.mark.parametrize(
    "url",
    [
        "",
        "file:///notes.txt",
        "ftp://example.com/",
        "mailto:a@example.com",
        "http://",
        "http://exa mple.com/",
        "http://a.example\\@b.example/",
        "http://%61.example/",
        "http://example.com:0/",
        "http://user:hunter2@example.com:99999/",
        "http://1.2.3.4.5/",
        "http://[fe80::1%25eth0]/",
    ],
)
def test_bad_urls_are_refused_without_quoting_a_password(url):
    with pytest.raises(ValueError, match=r"host|scheme") as raised:
        parse_url(url)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("rules", "host", "port", "address", "allowed"),
    [
        ("", "db.example", 80, "10.0.0.1", False),
        ("other.example, DB.example", "db.example", 80, "10.0.0.1", True),
        ("db.example:8080", "db.example", 8080, "10.0.0.1", True),
        ("db.example:8080", "db.example", 80, "10.0.0.1", False),
        ("db.example:8080", "db.example", None, "10.0.0.1", False),
        ("*.corp.example", "a.b.corp.example", 80, "10.0.0.1", True),
        ("*.corp.example", "notcorp.example", 80, "10.0.0.1", False),
        ("*", "db.example", 80, "10.0.0.1", True),
        ("10.0.0.0/24", "db.example", 80, "10.0.0.1", True),
        ("10.0.0.0/24", "db.example", 80, "10.0.1.1", False),
        ("10.0.0.1:81", "db.example", 80, "10.0.0.1", False),
        ("10.0.0.1", "db.example", 80, "::ffff:10.0.0.1", True),
        ("[::1]:80", "::1", 80, "::1", True),
        ("::1", "::1", 80, "::1", True),
    ],
)
def test_the_allow_list(rules, host, port, address, allowed):
    if allowed:
        assert permitted(host, port, [address], AllowList(rules)) == [address]
    else:
        with pytest.raises(AddressRefused, match=f"--allow-host {host}") as raised:
            permitted(host, port, [address], AllowList(rules))
        assert address not in str(raised.value)


def test_one_private_address_refuses_the_name():
    assert permitted("a.example", 80, [PUBLIC], AllowList("")) == [PUBLIC]
    with pytest.raises(AddressRefused):
        permitted("a.example", 80, [PUBLIC, "10.0.0.1"], AllowList(""))


def test_only_the_allowed_addresses_of_a_name_are_used():
    assert permitted("localhost", 80, ["::1", "127.0.0.1"], AllowList("127.0.0.1")) == ["127.0.0.1"]


@pytest.mark.parametrize("entry", ["10.0.0.0/33", "http://db.example", "a*b", "*x.example", "db:x"])
def test_a_bad_allow_list_entry_is_named(entry):
    with pytest.raises(ValueError, match="--allow-host") as raised:
        AllowList(f"db.example,{entry}")
    assert entry in str(raised.value)


@pytest.mark.parametrize(
    ("origin", "url", "trusted"),
    [
        ("https://api.example", "https://api.example:8443/x", True),
        ("api.example:443", "https://api.example/x", True),
        ("localhost:11434", "http://localhost:11435", False),
        ("api.example", "https://sub.api.example", False),
        ("", "https://api.example", False),
    ],
)
def test_trusted_origins(origin, url, trusted):
    assert is_trusted(parse_url(url), [origin]) is trusted
