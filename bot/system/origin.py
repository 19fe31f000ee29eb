"""Where this perfbot came from, as URL@COMMIT. A wheel is built with this module, so it needs no library."""

import json
import re
import shutil
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from bot.system.git import Git

STAMP = Path(__file__).with_name("origin.txt")  # only in a wheel or a source archive


def own_source() -> str | None:
    installed = json.loads(distribution("perfbot").read_text("direct_url.json") or "{}")
    if "vcs_info" in installed:
        url = quote(installed["url"], safe=":/@%+")  # pip leaves a path's spaces in
        return f"{url}@{installed['vcs_info']['commit_id']}"
    if STAMP.is_file():
        return STAMP.read_text(encoding="utf-8")
    return source_of_clone(Path(unquote(urlsplit(installed["url"]).path))) if "dir_info" in installed else None


def source_of_clone(folder: Path) -> str | None:
    clone = Git(folder)
    if not (folder / ".git").exists() or not shutil.which("git") or not (commit := clone.commit("HEAD")):
        return None
    url = without_credentials(clone.origin)
    return f"{url if ':' in url else Path(url).as_uri()}@{commit}"


def without_credentials(url: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", url)
