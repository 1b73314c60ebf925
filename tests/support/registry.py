"""Modules to publish."""

import gzip
import io
import tarfile

CODE = """
variable "cidr" {
  type        = string
  description = "The network's range."
}
variable "zones" {
  type    = list(string)
  default = ["a", "b"]
}
variable "password" {
  default   = "marker-default"
  sensitive = true
}
output "id" {
  description = "The network's id."
  value       = "net-${var.cidr}"
}
"""
FILES = {"main.tf": CODE, "README.md": "# Network\n\nMakes a **network**.\n"}


def link(target, kind=tarfile.SYMTYPE):
    return {"type": kind, "linkname": target}


def packed(files, mtime=0):
    """Each value is a file's content, or the fields of its header."""
    with tarfile.open(fileobj=(plain := io.BytesIO()), mode="w") as tar:
        for name, content in files.items():
            member, data = tarfile.TarInfo(name), b""
            if isinstance(content, dict):
                for field, value in content.items():
                    setattr(member, field, value)
            else:
                data = content if isinstance(content, bytes) else content.encode()
            member.size, member.mtime = len(data), mtime
            tar.addfile(member, io.BytesIO(data))
    return gzip.compress(plain.getvalue(), 1, mtime=0)


def unpacked(archive):
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        assert all(member.isfile() for member in tar)
        return {member.name: tar.extractfile(member).read().decode() for member in tar}


NETWORK = packed(FILES)
