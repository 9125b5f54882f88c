"""Sends a Python interpreter, with all that it can import, to a cluster."""

import gzip
import hashlib
import json
import os
import platform
import shlex
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bobbin.client import Client
from bobbin.proto.bobbin.v1.launch_pb import Archive

MAX_FILES = 500_000
PIECE_BYTES = 128 << 20  # One is held in memory, and an archive may have 64.

DESCRIBE = """
import json, os, sys
executable = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
folders = [executable, sys.base_prefix, os.path.dirname(os.__file__), *filter(os.path.isdir, sys.path[1:])]
print(json.dumps([os.path.realpath(path) for path in folders]))
"""


@dataclass(frozen=True)
class Environment:
    archives: list[Archive]
    #: The start of a shell's command line that runs the interpreter in a container.
    command: str
    #: The traits of the nodes that can run it.
    needs: list[str]


def send(client: Client, python: str) -> Environment:
    """Uploads what the cluster lacks. An interpreter of the system's is expected on the nodes too."""
    answer = subprocess.run([python, "-c", DESCRIBE], check=True, stdout=subprocess.PIPE).stdout
    executable, base, library, *path = map(Path, json.loads(answer.splitlines()[-1]))
    archives, variables, program = [], [], shlex.quote(str(executable))
    if base in (Path("/usr"), Path("/usr/local")):
        packages = [entry for entry in path if entry not in (library, library / "lib-dynload")]
    else:
        packages = [entry for entry in path if not entry.is_relative_to(base)]
        unneeded = {library / "test", library / "site-packages", *library.glob("config-*")} - set(path)
        unneeded |= {base / name for name in ("conda-meta", "envs", "include", "pkgs", "share/doc", "share/man")}
        archives.append(_upload(client, "PYTHON", list(_walk(base, ".", unneeded))))
        home = '"$BOBBIN_ARCHIVE_PYTHON"'
        variables, program = [f"PYTHONHOME={home}"], f"{home}/{shlex.quote(str(executable.relative_to(base)))}"
        if not (base / "conda-meta").exists():  # Conda's programs find their libraries by themselves.
            variables.append(f"LD_LIBRARY_PATH={home}/lib")
    if packages:
        files = [file for number, folder in enumerate(packages) for file in _walk(folder, str(number), set())]
        archives.append(_upload(client, "PACKAGES", files))
        variables.append("PYTHONPATH=" + ":".join(f'"$BOBBIN_ARCHIVE_PACKAGES/{n}"' for n in range(len(packages))))
    processor = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    return Environment(
        archives, " ".join(["env", *variables, program, "-s"]), [f"{platform.system().lower()}/{processor}"]
    )


def _walk(top: Path, name: str, unneeded: set[Path]) -> Iterator[tuple[Path, str]]:
    """Yields each file with its name in the archive. A link to a folder counts as that folder, unless it is a loop."""
    count = 0
    for folder, folders, files in os.walk(top, followlinks=True):
        here = Path(folder)
        folders[:] = sorted(
            each
            for each in folders
            if here / each not in unneeded and not here.resolve().is_relative_to((here / each).resolve())
        )
        count += len(files)
        if count > MAX_FILES:
            raise ValueError(f"{top} is on Python's path, and holds more than the limit of {MAX_FILES} files")
        for file in sorted(files):
            if (here / file).is_file():
                yield here / file, os.path.normpath(os.path.join(name, here.relative_to(top), file))


def _upload(client: Client, name: str, files: list[tuple[Path, str]]) -> Archive:
    """Packs the files, unless a note in the user's cache names blobs that have them as they are."""
    sum = hashlib.sha256()
    for file, at in files:
        if file.parent.name != "__pycache__":  # Bytecode comes and goes as programs run.
            info = file.stat()
            sum.update(repr((at, info.st_size, info.st_mtime_ns, info.st_ino)).encode())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "bobbin-python")
    note = cache / sum.hexdigest()
    digests = note.read_text().split() if note.exists() else []
    if not digests or not all(map(client.has_blob, digests)):
        digests = _pack(client, files)
        cache.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.NamedTemporaryFile("w", dir=cache, delete=False) as written:
            written.write(" ".join(digests))
        os.replace(written.name, note)
    return Archive(name=name, digests=digests)


def _pack(client: Client, files: list[tuple[Path, str]]) -> list[str]:
    with tempfile.TemporaryFile() as packed, tempfile.NamedTemporaryFile() as piece:
        with (
            gzip.GzipFile(filename="", fileobj=packed, mode="wb", compresslevel=1, mtime=0) as compressed,
            tarfile.open(fileobj=compressed, mode="w", dereference=True) as archive,
        ):
            for file, at in files:
                archive.add(file, at, filter=_in_whole_seconds)
        packed.seek(0)
        digests = []
        while data := packed.read(PIECE_BYTES):
            Path(piece.name).write_bytes(data)
            digests.append(client.upload(piece.name))
        return digests


def _in_whole_seconds(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.mtime = int(entry.mtime)  # as bytecode records it
    return entry
