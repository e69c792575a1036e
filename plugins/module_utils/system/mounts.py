"""Buckets, NFS shares and attached disks. They come back after a reboot: a bucket by its unit, the rest by fstab."""

from __future__ import annotations

import os
import re
import shutil
from typing import TYPE_CHECKING

from . import files, subprocesses, systemd
from .files import WorkerError

if TYPE_CHECKING:
    from ..protocol.requests import Mount

_HELPERS = {"bucket": ("mount.gcsfuse", "gcsfuse"), "nfs": ("mount.nfs", "nfs-common")}
NOTE = "# Written by podplay.\n"


def lacking_helpers(mounts: list[Mount]) -> list[str]:
    path = os.environ.get("PATH", "") + ":/usr/sbin:/sbin"
    wanted = {_HELPERS[mount["kind"]] for mount in mounts if mount["kind"] in _HELPERS}
    return sorted(package for program, package in wanted if not shutil.which(program, path=path))


def _escaped(path: str) -> str:
    return path.replace("\\", "\\134").replace(" ", "\\040").replace("\t", "\\011")


def _device(mount: Mount) -> str:
    return mount["source"] if "/" in mount["source"] else f"/dev/disk/by-id/google-{mount['source']}"


def _by_name(options: str) -> dict[str, str]:
    """Returns mount options by name. gcsfuse reads - and _ alike, and of two spellings of one option it takes either."""
    return {each.partition("=")[0].replace("-", "_"): each for each in options.split(",") if each}


def _bucket_options(given: str, folder: str) -> str:
    own = _by_name(given)
    options = _by_name("_netdev,allow_other,implicit_dirs,file_mode=666,dir_mode=777")
    config = files.read_text(own["config_file"].partition("=")[2]) if "config_file" in own else ""
    # On most TPU machines gcsfuse's own default is a cache that never expires, which hides other machines' changes.
    if not (own.keys() & {"stat_cache_ttl", "type_cache_ttl"} or re.search(r"(?m)^[^#\n]*(?<!-)ttl-secs\W*:", config)):
        options.update(_by_name("metadata_cache_ttl_secs=60"))
    options.update(own)
    options.pop("nofail", None)  # gcsfuse hands what it does not know to the kernel, which refuses this one
    if folder:
        options["only_dir"] = f"only_dir={folder}"
    return ",".join(options.values())


def _fields(mount: Mount) -> tuple[str, str, str]:
    """Returns a mount's source, type and options."""
    if mount["kind"] == "bucket":
        source, _, folder = mount["source"].rstrip("/").partition("/")
        return source, "gcsfuse", _bucket_options(mount["options"], folder)
    if mount["kind"] == "nfs":
        source, kind, options = mount["source"], "nfs", "_netdev,hard"
    else:
        source, kind, options = _device(mount), "auto", "defaults"
    return source, kind, ",".join(filter(None, [options, "nofail", mount["options"]]))


def _line(mount: Mount) -> str:
    source, kind, options = _fields(mount)
    return f"{source} {_escaped(mount['path'])} {kind} {options} 0 0"


def fstab(present: str, mounts: list[Mount]) -> str:
    """Returns the fstab `present` with a line for each mount that is not a bucket, and no other line for the mounts' paths."""
    paths, rows = {_escaped(mount["path"]) for mount in mounts}, present.splitlines()
    lines = [_line(mount) for mount in mounts if mount["kind"] != "bucket"]
    kept = [row for row in rows if row.startswith("#") or [*row.split(), "", ""][1] not in paths]
    return present if sorted(kept + lines) == sorted(rows) else "\n".join([*kept, *lines, ""])


def unit_name(mount: Mount) -> str:
    return systemd.escaped(os.path.realpath(mount["path"])) + ".mount"


def unit(bucket: Mount) -> str:
    source, kind, options = _fields(bucket)
    settings = f"What={source}\nWhere={os.path.realpath(bucket['path'])}\nType={kind}\nOptions={options}\n"
    return f"{NOTE}[Mount]\n{settings.replace('%', '%%')}\n[Install]\nWantedBy=remote-fs.target\n"


def _mounted() -> list[list[str]]:
    return [row.split() for row in files.read_text("/proc/self/mounts").splitlines()]


def is_mounted(path: str) -> bool:
    return any(row[1] == _escaped(os.path.realpath(path)) for row in _mounted())


def shared_paths() -> list[str]:
    """Returns the mounts that hold data, which a container gets as well."""
    in_fstab = {
        row.split()[1] for row in files.read_text("/etc/fstab").splitlines() if "nofail" in row and row[0] != "#"
    }
    rows = [
        row
        for row in _mounted()
        if row[2] in ("fuse.gcsfuse", "nfs", "nfs4") or row[1].startswith("/mnt/") or row[1] in in_fstab
    ]
    return sorted({row[1].replace("\\040", " ") for row in rows})


def _is_blank(wanted: Mount) -> bool:
    return (
        wanted["kind"] == "disk"
        and os.path.exists(_device(wanted))
        and subprocesses.attempt(["blkid", "-p", _device(wanted)]).returncode == 2
    )


def check(wanted: Mount) -> None:
    path = wanted["path"]
    if os.path.exists(path) and os.listdir(path):
        raise WorkerError(
            f"{path} is not empty, and a mount would hide what is in it. Move that away, or choose another path."
        )
    if not wanted["format"] and _is_blank(wanted):
        raise WorkerError(f"The disk {_device(wanted)} has no file system. `format: true` formats a blank disk.")


def mount(wanted: Mount, user: str) -> None:
    path = wanted["path"]
    os.makedirs(path, exist_ok=True)
    if fresh := wanted["format"] and _is_blank(wanted):
        subprocesses.run(["mkfs.ext4", "-q", "-m", "0", _device(wanted)])
    source, kind, options = _fields(wanted)
    if kind == "gcsfuse" and systemd.is_running():  # started from here, gcsfuse would end with this login
        stderr = systemd.start_once(unit_name(wanted), unit(wanted))
    else:
        stderr = subprocesses.attempt(["mount", "-t", kind, "-o", options, "--source", source, "--target", path]).stderr
    if not is_mounted(path):  # with nofail, mount exits 0 for a device that is not there
        reach = "the workers' service account may read it" if kind == "gcsfuse" else "is attached"
        advice = f"Check its options, and that it exists and {reach}."
        raise WorkerError(f"{wanted['source']} could not be mounted at {path}. {advice}\n{stderr[-2000:]}".strip())
    if fresh:
        shutil.chown(path, user)
