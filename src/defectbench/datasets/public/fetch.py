"""Downloads a public dataset, checks it and unpacks it."""

import os
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Sequence
from lzma import LZMAError
from pathlib import Path

from filelock import FileLock

from defectbench.datasets.public.sources import SOURCES, Archive, Source
from defectbench.runtime.downloads import DownloadError, download, has_checksum
from defectbench.runtime.errors import UserError
from defectbench.runtime.progress import say

MIRROR = "DEFECTBENCH_MIRROR"
"""An environment variable: the address of a folder that holds the archives under their own names."""
UNFINISHED = ".unfinished"
"""Marks a folder that lacks some of its archives."""


def fetch(name: str, folder: Path, held: Sequence[Path] = (), verify: bool = True) -> None:
    """Fill `folder` from the archives that the user holds, or else from their addresses. Nothing is overwritten."""
    source = SOURCES[name]
    say(f"{source.title}, licence {source.licence}, into {folder}")
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        for path in held:
            if not path.is_file():
                raise UserError(f"The archive {path} does not exist.")
            if verify:
                _check(path, source)
            _unpack(path, source, folder)
        if not held:
            (folder / UNFINISHED).touch()
            for archive in source.archives:
                if not (done := folder / f".{archive.name}.unpacked").exists():
                    _get(archive, source, name, folder, verify)
                    done.touch()
        (folder / UNFINISHED).unlink(missing_ok=True)


def _get(archive: Archive, source: Source, name: str, folder: Path, verify: bool) -> None:
    choices = [archive, source.fallback] if source.fallback else [archive]
    for choice in choices:
        if (own := folder / choice.name).is_file():
            if verify:
                _check(own, source)
            _unpack(own, source, folder)
            return
    try:
        path = _download_first(choices, folder / ".downloads", verify)
    except DownloadError as error:
        raise UserError(
            f"{error}\nGet {archive.name} from {source.page}, put it in {folder} and run "
            f"this again, or run: defectbench data fetch {name} --archive FILE"
        ) from error
    try:
        _unpack(path, source, folder)
    except UserError:
        path.unlink()
        raise
    path.unlink()


def _download_first(choices: list[Archive], folder: Path, verify: bool) -> Path:
    failures: list[str] = []
    for archive in choices:
        url = f"{os.environ[MIRROR].rstrip('/')}/{archive.name}" if os.environ.get(MIRROR) else archive.url
        if failures:
            say(f"{failures[-1]} Trying {archive.name}, which is larger and holds the same data.")
        if archive.checksum is None:
            say(f"{archive.name} has no published checksum.")
        try:
            return download(url, folder / archive.name, archive.checksum if verify else None)
        except DownloadError as error:
            failures.append(f"Could not download {url}: {error}.")
    raise DownloadError("\n".join(failures))


def _check(path: Path, source: Source) -> None:
    """The user may have renamed the file, so any of the source's checksums will do."""
    archives = [source.fallback] if source.fallback and path.name == source.fallback.name else source.archives
    known = [archive.checksum for archive in archives if archive.checksum]
    say(f"Checking {path.name} ({path.stat().st_size / 1e6:,.1f} MB)" + ("" if known else ": no checksum is published"))
    if known and not has_checksum(path, *known):
        raise UserError(
            f"The checksum of {path} is not that of a published {source.title} archive. It may be incomplete. "
            "If it is a copy that you trust, add --no-verify to `defectbench data fetch`."
        )


def _unpack(path: Path, source: Source, folder: Path) -> None:
    say(f"Unpacking {path.name}")
    with tempfile.TemporaryDirectory(dir=folder, prefix=".unpacking-") as temporary:
        try:
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as zipped:
                    zipped.extractall(temporary)  # it drops `..` and drive letters from names, and makes no links
            else:
                with tarfile.open(path) as tarred:
                    wanted = (m for m in tarred if set(Path(m.name).parts).isdisjoint(source.other_folders))
                    tarred.extractall(temporary, wanted, filter="data")
        except (tarfile.TarError, zipfile.BadZipFile, EOFError, KeyError, LZMAError) as error:
            raise UserError(f"{path} is damaged or unsafe, and nothing was unpacked: {error}") from error
        for entry in Path(temporary).iterdir():
            if (folder / entry.name).exists():
                say(f"{folder / entry.name} exists and is kept as it is.")
            else:
                shutil.move(entry, folder)
