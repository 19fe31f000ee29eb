"""What untrusted code may see of our environment, and what we may show of its output."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

# Not UV_* or PIP_*: those include publishing tokens, and settings that send an install to another environment.
_ALLOWED = (
    *("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_*", "TZ", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"),
    *("CC", "CXX", "LD_LIBRARY_PATH", "CCACHE_DIR", "CCACHE_DISABLE", "CCACHE_MAXSIZE", "ORT_DISABLE_TELEMETRY"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"),
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_NO_INDEX", "PIP_TRUSTED_HOST", "PIP_CERT"),
    *("UV_INDEX", "UV_INDEX_*", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS", "UV_INSECURE_HOST"),
    *("UV_CACHE_DIR", "UV_OFFLINE", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "UV_HTTP_TIMEOUT", "UV_LINK_MODE"),
)
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL|_KEY$")
_SECRET_TEXT = re.compile(
    r"(?<=://)[^/\s]+(?=@)"  # user and password in a URL
    r"|\b(?:gh[pousr]_|github_pat_|hf_|pypi-)[\w-][\w.-]{18,}[\w-]"  # an App's token has dots
    r"|(?i:(?<=authorization: )[^\n]+)"
)


def allowed_environment(extra_names: Iterable[str]) -> dict[str, str]:
    patterns = [*_ALLOWED, *extra_names]
    return {name: value for name, value in os.environ.items() if any(fnmatchcase(name, p) for p in patterns)}


def scrub(text: str) -> str:
    for name, value in os.environ.items():
        if len(value) >= 8 and _SECRET_NAME.search(name.upper()):
            text = text.replace(value, "***")
    return _SECRET_TEXT.sub("***", text)
