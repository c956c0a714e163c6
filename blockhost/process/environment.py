"""The environment variables that blocks may see."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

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


def worker_environment(environ: Mapping[str, str], patterns: Sequence[str]) -> dict[str, str]:
    """The base, and what `--pass-env` names. No pattern reaches the host's own variables."""
    return {
        name: value
        for name, value in environ.items()
        if not name.startswith("BLOCKHOST_")
        and any(fnmatchcase(name, pattern) for pattern in (*BASE, *patterns))
    }
