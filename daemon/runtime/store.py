"""The files in the data folder. Names come from hashes and row ids, never from received text."""

import ctypes
import hashlib
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from daemon.exceptions import BadFile, Problem
from daemon.settings import Settings

ABANDONED_SECONDS = 3600
_NAMING = threading.Lock()
_SYNCERS = ThreadPoolExecutor(64, "sync")
_PIECE_BYTES = 2**19
_sync_file_range, _SYNC_FILE_RANGE_WRITE = getattr(ctypes.CDLL(None), "sync_file_range", None), 2


class DiskFull(Problem):
    pass


class DamagedFile(Problem):
    """A stored image that is not what was received. No fault of the photo's, so it is never a result."""


def digest(file: BinaryIO) -> str:
    """Of a DICOM file's data set, as `Spool` takes it. Raises BadFile."""
    from daemon.dicom.part10 import read_meta  # pydicom would slow the commands that only ask for free space

    read_meta(file)
    found = hashlib.sha256()
    while chunk := file.read(2**20):
        found.update(chunk)
    return found.hexdigest()


def check(path: Path, data: bytes | None = None) -> None:
    """Raises DamagedFile unless a stored image, or the `data` that were read from it, has the hash in its name."""
    try:
        with path.open("rb") if data is None else BytesIO(data) as file:
            if digest(file) == path.stem:
                return
    except (OSError, BadFile) as error:
        raise _damaged(path, error) from None
    raise _damaged(path)


def is_sound(path: Path) -> bool:
    try:
        check(path)
    except DamagedFile:
        return False
    return True


def read_checked(path: Path) -> bytes:
    """The way to read a stored image. Raises DamagedFile."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise _damaged(path, error) from None
    check(path, data)
    return data


def _damaged(path: Path, error: Exception | None = None) -> DamagedFile:
    what = f"cannot be read ({error.strerror})" if isinstance(error, OSError) else "is damaged"
    return DamagedFile(f"The stored file {path} {what}: send the image again, or restore the file from a backup")


class Spool:
    """A file on its way in. Its digest covers the data set only, so one image has one digest however it came."""

    def __init__(self, folder: Path, prefix: str, meta: bytes) -> None:
        descriptor, name = tempfile.mkstemp(dir=folder, prefix=prefix)
        self.path = Path(name)
        self.size = len(meta)
        self._file = os.fdopen(descriptor, "wb")
        self._digest = hashlib.sha256()
        self.is_moved = False
        self._syncing: list[Future[None]] = []
        self._sent_to_disk = 0
        try:
            self._file.write(meta)
        except OSError:  # or each try on a full disk would leave a file
            self.discard()
            raise

    @property
    def sha256(self) -> str:
        return self._digest.hexdigest()

    def write(self, data: bytes) -> None:
        self._file.write(data)
        self._digest.update(data)
        self.size += len(data)
        if self.size - self._sent_to_disk >= _PIECE_BYTES:
            self._begin_writing(self.size - self.size % _PIECE_BYTES)

    def flush(self) -> None:
        """Makes the file readable, and has the disk begin on it while its header is read."""
        self._begin_writing(self.size)

    def _begin_writing(self, until: int) -> None:
        """Waits for nothing, and promises nothing: it only leaves less for `keep_as` to wait for."""
        self._file.flush()
        if _sync_file_range:
            span = ctypes.c_int64(self._sent_to_disk), ctypes.c_int64(until - self._sent_to_disk)
            _sync_file_range(self._file.fileno(), *span, _SYNC_FILE_RANGE_WRITE)
        self._sent_to_disk = until

    def begin_keeping(self, path: Path) -> bool:
        """Moves it there unless that is taken, and has the disk work meanwhile. `keep_as` must follow."""
        self._file.flush()
        with _NAMING:
            if path.exists():
                return False
            self._move(path)
        self._begin_syncing()
        return True

    def keep_as(self, path: Path) -> None:
        """Returns once the content and the name would both survive a power cut."""
        if not (
            self.is_moved or self.begin_keeping(path)
        ):  # the file that it replaces may have been promised to someone
            os.fsync(self._file.fileno())
            self._move(path)
            self._begin_syncing()
        for each in self._syncing:
            each.result()

    def _move(self, path: Path) -> None:
        self.path, self.is_moved = self.path.replace(path), True

    def _begin_syncing(self) -> None:
        self._syncing = [_SYNCERS.submit(os.fsync, self._file.fileno()), _SYNCERS.submit(sync_folder, self.path.parent)]

    def discard(self) -> None:
        """Closes the file, and removes it unless it was kept."""
        wait(self._syncing)
        with suppress(OSError):  # closing flushes, which fails on a full disk
            self._file.close()
        if not self.is_moved:
            self.path.unlink(missing_ok=True)


class Store:
    def __init__(self, settings: Settings) -> None:
        self.images = settings.data_dir / "images"
        self.outputs = settings.data_dir / "outputs"
        self.incoming = settings.data_dir / "incoming"
        self._reserve = settings.min_free_mb * 2**20

    def prepare(self) -> None:
        """Makes every folder now, so that receipt never has to make and sync one."""
        if self.incoming.exists():
            if self.incoming.stat().st_uid != os.geteuid():
                raise Problem(f"{self.incoming.parent} belongs to another user: run this as the service's user")
            if all((folder / "ff").is_dir() for folder in (self.images, self.outputs)):
                return
        self.make_folders()
        self.incoming.mkdir(mode=0o700, exist_ok=True)
        sync_folder(self.incoming.parent)

    def make_folders(self) -> None:
        for folder in (self.images, self.outputs):
            folder.mkdir(mode=0o700, exist_ok=True)
            for number in range(256):
                (folder / f"{number:02x}").mkdir(mode=0o700, exist_ok=True)
            sync_folder(folder)

    def image_path(self, sha256: str) -> Path:
        return self.images / sha256[:2] / f"{sha256}.dcm"

    def output_path(self, file_name: str) -> Path:
        return self.outputs / file_name[:2] / f"{file_name}.dcm"

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.incoming).free

    def has_room(self) -> bool:
        """The reserve is for the database, and for the reports of images that were accepted already."""
        return self.free_bytes() >= self._reserve

    def require_room(self) -> None:
        if not self.has_room():
            raise DiskFull(f"The disk is nearly full: less than {self._reserve >> 20} MB is free")

    def spool(self, meta: bytes = b"", by_daemon: bool = True) -> Spool:
        return Spool(self.incoming, "daemon-" if by_daemon else "import-", meta)

    def write_output(self, file_name: str, data: bytes) -> None:
        spool = self.spool(data)
        try:
            spool.keep_as(self.output_path(file_name))
        finally:
            spool.discard()

    def remove(self, paths: Iterable[Path]) -> None:
        """Returns once no power cut would bring them back."""
        folders = set()
        for path in paths:
            path.unlink(missing_ok=True)
            folders.add(path.parent)
        for folder in folders:
            sync_folder(folder)

    def files(self) -> Iterator[Path]:
        """Images, outputs, and what is on its way in."""
        for folder in (*self.images.iterdir(), *self.outputs.iterdir(), self.incoming):
            yield from folder.iterdir() if folder.is_dir() else ()

    def sweep(self) -> None:
        """Removes what a crash left half written. Only for the lock's holder; an `import` may be at work beside it."""
        for path in self.incoming.iterdir():
            with suppress(FileNotFoundError):
                if path.name.startswith("daemon-") or time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                    path.unlink()


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
