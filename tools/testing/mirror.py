# SPDX-License-Identifier: GPL-2.0
"""A Debian mirror and a snapshot service on loopback, with tiny packages and a key of their own."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import unquote

from plugsched.base import host

_WHEN = "20260102T030405Z"


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    deb: bytes
    depends: str = ""


def package(work: Path, name: str, version: str, files: dict[str, bytes], depends: str) -> Package:
    control = f"Package: {name}\nVersion: {version}\nArchitecture: amd64\nDepends: {depends}\n"
    control += "Maintainer: Schedkit <schedkit@example.invalid>\nDescription: For a test\n"
    for path, data in {**files, "DEBIAN/control": control.encode()}.items():
        (work / name / path).parent.mkdir(mode=0o755, parents=True, exist_ok=True)
        (work / name / path).write_bytes(data)
    host.run("dpkg-deb", "--root-owner-group", "-Znone", "--build", work / name, work / "new.deb")
    return Package(name, version, (work / "new.deb").read_bytes(), depends)


@dataclass(frozen=True)
class Key:
    home: Path

    @classmethod
    def create(cls, home: Path) -> "Key":
        key = cls(home)
        key._gpg("--passphrase=", "--quick-generate-key", "Schedkit", "ed25519", "sign", "never")
        (home / "public.asc").write_text(key._gpg("--armor", "--export"))
        return key

    def _gpg(self, *arguments: str, stdin: str = "") -> str:
        return host.run("gpg", "--homedir", self.home, "--batch", *arguments, stdin=stdin)

    def sign(self, text: str) -> bytes:
        return self._gpg("--clearsign", stdin=text).encode()

    def stop_agent(self) -> None:
        host.run("gpgconf", "--homedir", self.home, "--kill", "gpg-agent")


@dataclass
class Mirror:
    key: Key
    address: str = ""
    files: dict[str, bytes] = field(default_factory=dict)
    cut_after: dict[str, int] = field(default_factory=dict)  # by path, all bytes from there on
    requests: list[tuple[str, int]] = field(default_factory=list)  # the path, and from which byte

    def publish(self, archive: str, suite: str, packages: list[Package], more: str = "") -> None:
        """`more` goes into the Release file."""
        index = ""
        for p in packages:
            self.files[f"{archive}/pool/{p.name}.deb"] = p.deb
            index += f"Package: {p.name}\nVersion: {p.version}\nArchitecture: amd64\n"
            index += f"Depends: {p.depends}\nFilename: pool/{p.name}.deb\nSize: {len(p.deb)}\n"
            index += f"SHA256: {hashlib.sha256(p.deb).hexdigest()}\n\n"
        name, digest = "main/binary-amd64/Packages", hashlib.sha256(index.encode()).hexdigest()
        release = f"Codename: {suite}\nDate: Wed, 01 Jan 2025 00:00:00 UTC\n{more}"
        release += (
            f"Architectures: amd64\nComponents: main\nSHA256:\n {digest} {len(index)} {name}\n"
        )
        self.files[f"{archive}/dists/{suite}/{name}"] = index.encode()
        self.files[f"{archive}/dists/{suite}/InRelease"] = self.key.sign(release)

    def offer(self, codename: str, packages: list[Package]) -> None:
        """As today's security updates."""
        for suite in (codename, f"{codename}-updates", f"{codename}-backports"):
            self.publish("/debian", suite, [])
        self.publish("/debian-security", f"{codename}-security", packages)

    def keep_snapshot(self, archive: str, suite: str, packages: list[Package]) -> None:
        expired = "Valid-Until: Wed, 08 Jan 2025 00:00:00 UTC\n"
        self.publish(f"/archive/{archive}/{_WHEN}", suite, packages, expired)
        for p in packages:
            digest = hashlib.sha1(p.deb).hexdigest()
            answers = {
                "": {"result": [{"binary_version": p.version, "name": p.name}]},
                f"{p.version}/binfiles?fileinfo=1": {
                    "result": [{"architecture": "amd64", "hash": digest}],
                    "fileinfo": {digest: [{"archive_name": archive, "first_seen": _WHEN}]},
                },
            }
            for path, answer in answers.items():
                self.files[f"/mr/binary/{p.name}/{path}"] = json.dumps(answer).encode()


@contextmanager
def served(key: Key) -> Iterator[Mirror]:
    mirror = Mirror(key)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            path = unquote(self.path)
            start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
            mirror.requests.append((path, start))
            if (data := mirror.files.get(path)) is None:
                self.send_error(404)
                return
            self.send_response(206 if start else 200)
            if start:
                self.send_header("Content-Range", f"bytes {start}-{len(data) - 1}/{len(data)}")
            self.send_header("Content-Length", str(len(data) - start))
            self.end_headers()
            self.wfile.write(data[start : mirror.cut_after.get(path)])

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        mirror.address = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield mirror
        finally:
            server.shutdown()
