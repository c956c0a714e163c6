"""The environment variables that blocks may see."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from urllib.parse import unquote

from blockhost.model.secret_spellings import MIN_SECRET_LENGTH

_PATHS = ("PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "TMP", "TEMP", "XDG_*", "VIRTUAL_ENV")
# Named one by one: "PYTHON*" would also pass a PYTHON_REGISTRY_TOKEN.
_PYTHON = (
    "PYTHONPATH",
    "PYTHONHOME",
    "PYTHONUTF8",
    "PYTHONHASHSEED",
    "PYTHONWARNINGS",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONPYCACHEPREFIX",
    "LD_LIBRARY_PATH",
    "DYLD_*_PATH",
)
_LOCALE = ("LANG", "LANGUAGE", "LC_*", "TZ", "TZDIR")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_AUTHORITIES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
BASE = (*_PATHS, *_PYTHON, *_LOCALE, *_PROXIES, *map(str.lower, _PROXIES), *_AUTHORITIES)

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|_PASS)$", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"://[^/:@\s]*:([^/\s]+)@")


def worker_environment(environ: Mapping[str, str], patterns: Sequence[str]) -> dict[str, str]:
    """The base, and what `--pass-env` names. No pattern reaches the host's own variables."""
    return {
        name: value
        for name, value in environ.items()
        if not name.startswith("BLOCKHOST_")
        and any(fnmatchcase(name, pattern) for pattern in (*BASE, *patterns))
    }


def secrets_in(variables: Mapping[str, str]) -> tuple[str, ...]:
    """Returns the values whose names mark them as secrets, and the passwords in URLs.

    Other values stay visible: hiding a region or a path would make errors hard to read.
    """
    found = {value.strip() for name, value in variables.items() if _SECRET_NAME.search(name)}
    for value in variables.values():
        for password in _PASSWORD_IN_URL.findall(value):
            found |= {password, unquote(password)}
    return tuple(sorted(secret for secret in found if len(secret) >= MIN_SECRET_LENGTH))
