"""From a row's `source` to files on this machine."""

import json
from dataclasses import dataclass
from pathlib import Path

from bench_suite.cache import cached_entry, file_sha256
from bench_suite.downloads import download_from_hub, download_url
from bench_suite.errors import SuiteError, suggest
from bench_suite.suites import HUB_PREFIX, URL_PREFIXES, ZOO_PREFIX, Row

SKELETONS = Path(__file__).parent / "skeletons"
SKELETON_SUFFIX = ".onnx.xz"


@dataclass(frozen=True)
class Source:
    path: Path
    external_data: tuple[Path, ...] = ()
    is_skeleton: bool = False


def zoo_names() -> list[str]:
    return sorted(path.name.removesuffix(SKELETON_SUFFIX) for path in SKELETONS.glob(f"*{SKELETON_SUFFIX}"))


def locate_source(row: Row) -> Source:
    """Find the row's model, downloading it if it is remote and not yet cached."""
    if row.source.startswith(ZOO_PREFIX):
        return _locate_skeleton(row)
    if row.source.startswith(HUB_PREFIX):
        path = download_from_hub(row.source)
    elif row.source.startswith(URL_PREFIXES) and row.sha256:
        path = download_url(row.source, row.sha256)
    else:
        path = Path(row.source)
    if not path.is_file():
        raise SuiteError(f"there is no model file at {path}")
    sha256 = file_sha256(path)
    if row.sha256 not in (None, sha256):
        raise SuiteError(f"{path.name} has sha256 {sha256}, but the suite expects {row.sha256}")
    return Source(path, tuple(_data_file(path, location) for location in _data_locations(path, sha256)))


def _locate_skeleton(row: Row) -> Source:
    name = row.source.removeprefix(ZOO_PREFIX)
    if name not in zoo_names():
        raise SuiteError(f"the zoo has no model {name!r}; {suggest(name, zoo_names())}")
    return Source(SKELETONS / f"{name}{SKELETON_SUFFIX}", is_skeleton=True)


def _data_locations(model: Path, sha256: str) -> list[str]:
    """The external data files that the model names, remembered because finding them means parsing all of it."""

    def record(folder: Path) -> None:
        from bench_suite.onnx_files import external_locations

        (folder / "locations.json").write_text(json.dumps(external_locations(model)))

    locations: list[str] = json.loads((cached_entry("external-data", sha256, record) / "locations.json").read_bytes())
    return locations


def _data_file(model: Path, location: str) -> Path:
    if "\0" in location:
        raise SuiteError(f"{model.name} is corrupt: it names the external data file {location!r}")
    path = model.parent / location
    if not path.resolve().is_relative_to(model.parent.resolve()):
        raise SuiteError(f"{model.name} has external data outside its folder: {location!r}")
    if not path.is_file():
        raise SuiteError(f"{model.name} needs the external data file {location!r}, which isn't beside it")
    return path
