"""Turns a vault credential into the headers of a request."""

from blockhost.model.urls import parse_url
from blockhost.sdk.credentials import Credentials, HostScopedCredentials


def credential_headers(credentials: Credentials | None, url: str) -> dict[str, str]:
    """Returns the headers that present `credentials` to `url`, or none without credentials.

    Raises ValueError if a host-scoped credential is not for that URL. The other types name
    no host, so they go wherever `url` points.
    """
    if credentials is None:
        return {}
    if not isinstance(credentials, HostScopedCredentials):
        return {"Authorization": credentials.auth_header()}
    # The match is made on the same reading of the URL that the connection will use.
    target = parse_url(url)
    if not credentials.matches_url(target.geturl()):
        plain = " over plain http" if target.scheme == "http" else ""
        raise ValueError(
            f"The credential {credentials.id!r} is for {credentials.host}, "
            f"so it was not sent to {target.netloc}{plain}"
        )
    return credentials.get_headers_dict()
