"""The files of an upload, one at a time, whether loose, compressed, or inside a zip or tar."""

import errno
import io
import stat
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import IO, Any, BinaryIO

from fernery.errors import FerneryError, InvalidInputError, UnsupportedFormatError
from fernery.formats.names import clean_path
from fernery.images import compression
from fernery.limits import Limits, too_large

_START_SIZE = 512
_PIECE_SIZE = 1 << 20
_ZIP_SIGNATURES = (b"PK\3\4", b"PK\5\6")
_ZIP_ENCRYPTED, _ZIP_UTF8 = 0x1, 0x800
_ZIP_ENTRY_SIGNATURE = b"PK\1\2"
_ZIP_BYTES_AN_ENTRY = 256
_ARCHIVE_SUFFIXES = (".zip", ".npz", ".tar", ".tgz", ".7z", ".rar", *compression.SUFFIXES)
WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")
# These are zips too, but their pictures are not the user's images.
_DOCUMENT_SUFFIXES = (*WORKBOOK_SUFFIXES, ".docx", ".pptx", ".odt", ".odp", ".pages", ".key")
_DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, *compression.DAMAGE),
    *(ValueError, OverflowError, NotImplementedError, RecursionError),
)


@dataclass(frozen=True)
class Upload:
    name: str
    """May hold folders, or be empty."""
    file: BinaryIO


@dataclass(frozen=True)
class Member:
    """A file that can be read until the next one is asked for."""

    name: str
    size: int
    start: bytes
    """Its first bytes, which `read` still gives."""
    file: IO[bytes]
    archive: Upload | None = None
    is_link: bool = False

    def read(self, size: int) -> bytes:
        with _reading(self.archive):
            return self.file.read(size)

    def read_whole(self, limits: Limits) -> bytes:
        limits.check("max_file_bytes", self.size, self.name or "The file", "bytes")
        return self.read(self.size)

    @property
    def in_folder(self) -> bool:
        """Whether it came along with a folder or archive, and so may be about something else."""
        return self.archive is not None or "/" in self.name

    @property
    def obstacle(self) -> str | None:
        """Why this is not read, though it may stand for images."""
        if self.is_link:
            return "It is a link, not a file. Pack the file itself (tar -h --hard-dereference)."
        if self.archive and _names_one_compressed_file(self.name):
            return "It cannot be decompressed: it is damaged, cut off or too large."
        if self.archive and self.name.lower().endswith(_ARCHIVE_SUFFIXES):
            return "It is an archive inside an archive. Upload it by itself."
        return None


class Allowance:
    """What one upload has used of its limits."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._files = self._bytes = 0

    def spend(self, size: int, files: int = 1) -> None:
        self._files += files
        self._bytes += size
        self.limits.check("max_files", self._files, "The upload", "files or more")
        self.limits.check("max_unpacked_bytes", self._bytes, "The upload", "bytes or more unpacked")


def members(uploads: Iterable[Upload], allowance: Allowance) -> Iterator[Member]:
    for upload in uploads:
        size = upload.file.seek(0, io.SEEK_END)
        loose = Member(clean_path(upload.name), size, _start_of(upload.file), upload.file)
        if not _is_packed(loose.start) or upload.name.lower().endswith(_DOCUMENT_SUFFIXES):
            allowance.spend(size)
            yield loose
            continue
        with _reading(upload):
            file = compression.decompressing(upload.file, loose.start)
            if loose.start.startswith(_ZIP_SIGNATURES):
                inside = _zip_members(upload, allowance)
            elif file is upload.file or _is_tar(loose.name, _start_of(file)):
                inside = _tar_members(upload, file, allowance)
            else:
                allowance.spend(0)
                yield _decompressed(loose, file, allowance)
                continue
            for member in inside:
                yield _decompressed_if_possible(member, allowance)


def _start_of(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(_START_SIZE)
    file.seek(0)
    return start


def _is_packed(start: bytes) -> bool:
    return start.startswith((*_ZIP_SIGNATURES, *compression.OPENERS)) or start[257:262] == b"ustar"


def _is_tar(name: str, start: bytes) -> bool:
    """The oldest kind of tar has no signature, so its header's checksum decides."""
    with suppress(tarfile.HeaderError, ValueError):
        return bool(tarfile.TarInfo.frombuf(start, "utf-8", "replace"))
    return compression.uncompressed_name(name).lower().endswith((".tar", ".tgz"))


def _names_one_compressed_file(name: str) -> bool:
    inner = compression.uncompressed_name(name)
    return inner != name and not inner.lower().endswith(_ARCHIVE_SUFFIXES)


def _decompressed(member: Member, file: IO[bytes], allowance: Allowance) -> Member:
    """`a.png.gz` as `a.png`. It is read through once first, since nothing else tells its size."""
    size = 0
    while piece := file.read(_PIECE_SIZE):
        size += len(piece)
        allowance.spend(len(piece), files=0)
    name = compression.uncompressed_name(member.name)
    return replace(member, name=name, size=size, start=_start_of(file), file=file)


def _decompressed_if_possible(member: Member, allowance: Allowance) -> Member:
    """For a file in an archive. One that cannot be read stays as it is, to be listed as skipped."""
    if not _names_one_compressed_file(member.name) or member.size > allowance.limits.max_file_bytes:
        return member
    # Held in memory, because going back in a compressed tar would start again from its beginning.
    file = compression.decompressing(io.BytesIO(member.read(member.size)), member.start)
    try:
        return _decompressed(member, file, allowance)
    except _DAMAGE as failure:
        if isinstance(failure, FerneryError):
            raise
        return member


@contextmanager
def _reading(archive: Upload | None) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as failure:
        disk_failed = isinstance(failure, OSError) and failure.errno not in (None, errno.EINVAL)
        if archive is None or disk_failed or isinstance(failure, FerneryError):
            raise
        raise InvalidInputError(
            f"{_title(archive)} is damaged or cut off: {failure}.", code="invalid_archive"
        ) from failure


def _title(archive: Upload) -> str:
    kind = "file" if _names_one_compressed_file(archive.name) else "archive"
    return f"The {kind} {clean_path(archive.name)}".rstrip()


def _zip_members(upload: Upload, allowance: Allowance) -> Iterator[Member]:
    stream: Any = _ZipStream(upload.file, allowance.limits)
    with zipfile.ZipFile(stream) as archive:
        stream.in_directory = False
        entries = [entry for entry in archive.infolist() if entry.filename[-1:] not in "/\\"]
        allowance.spend(sum(entry.file_size for entry in entries), len(entries))
        for entry in entries:
            _check_zip_entry(upload, entry)
            is_link = stat.S_ISLNK(entry.external_attr >> 16)
            with archive.open(entry) as file:
                name = clean_path(_zip_name(entry))
                yield Member(name, entry.file_size, _peek(file), file, upload, is_link)


class _Stream:
    """A file whose reads a subclass checks."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.seek, self.tell = file, file.seek, file.tell

    def seekable(self) -> bool:
        return True


class _ZipStream(_Stream):
    """zipfile reads the whole directory in one call and keeps every entry, so that gets a bound."""

    def __init__(self, file: BinaryIO, limits: Limits) -> None:
        super().__init__(file)
        self._max_files = limits.max_files
        self.in_directory = True

    def read(self, size: int = -1) -> bytes:
        if not self.in_directory:
            return self._file.read(size)
        if size > _ZIP_BYTES_AN_ENTRY * (self._max_files + 1000):
            raise too_large(
                f"The archive's directory has {size:,} bytes", "max_files", self._max_files
            )
        data = self._file.read(size)
        entries = data.count(_ZIP_ENTRY_SIGNATURE) if data.startswith(_ZIP_ENTRY_SIGNATURE) else 0
        if entries > 2 * self._max_files:  # twice, because folders have entries too
            raise too_large(f"The archive has {entries:,} entries", "max_files", self._max_files)
        return data


def _check_zip_entry(upload: Upload, entry: zipfile.ZipInfo) -> None:
    if entry.flag_bits & _ZIP_ENCRYPTED:
        raise UnsupportedFormatError(f"{_title(upload)} has a password. Pack it without one.")
    # zipfile lacks Deflate64, and unpacks bzip2 and LZMA with no bound on memory.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise UnsupportedFormatError(
            f"{_title(upload)} uses zip compression method {entry.compress_type}. "
            "Pack it with plain Deflate, or as a tar.gz."
        )


def _zip_name(entry: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 names without the flag that says so."""
    if not entry.flag_bits & _ZIP_UTF8:
        with suppress(UnicodeError):
            return entry.filename.encode("cp437").decode()
    return entry.filename


class _TarStream(_Stream):
    """tarfile reads a header of any stated length in one call, so those calls get a bound."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self.in_header = True

    def read(self, size: int) -> bytes:
        if self.in_header and not 0 <= size <= _PIECE_SIZE:
            raise ValueError(f"a header claims {size:,} bytes")
        return self._file.read(size)


def _tar_members(upload: Upload, tar: BinaryIO, allowance: Allowance) -> Iterator[Member]:
    stream: Any = _TarStream(tar)
    with tarfile.TarFile(fileobj=stream, encoding="utf-8", errors="backslashreplace") as archive:
        while entry := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]
            if entry.size < 0:
                raise ValueError(f"{entry.name!r} has a negative size")
            allowance.spend(entry.size + tarfile.BLOCKSIZE, files=0 if entry.isdir() else 1)
            stream.in_header = False
            name = clean_path(entry.name.replace("\\x", "%"))  # bytes that are not UTF-8
            if entry.isreg() and (file := archive.extractfile(entry)):
                yield Member(name, entry.size, _peek(file), file, upload)
            elif entry.issym() or entry.islnk():
                yield Member(name, 0, b"", io.BytesIO(), upload, is_link=True)
            stream.in_header = True
    _check_tar_end(stream, allowance)


def _check_tar_end(stream: _TarStream, allowance: Allowance) -> None:
    """tarfile takes a broken header for the end. Reading on also checks gzip's checksum."""
    padding = stream.read(_PIECE_SIZE)
    if not padding:
        raise EOFError("it ends early")
    while padding:
        if padding.strip(b"\0"):
            raise ValueError("a header is broken")
        allowance.spend(len(padding), files=0)
        padding = stream.read(_PIECE_SIZE)


def _peek(file: Any) -> bytes:
    return bytes(file.peek(_START_SIZE)[:_START_SIZE])
