"""A private index for Python and npm on loopback. It wants a password, and keeps its files on a second host."""

import base64
import hashlib
import io
import json
import os
import re
import tarfile
import zipfile
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import RawTestServer

PASSWORD, TOKEN = "pass-4711", "token-4711"
BEFORE, DAY, AFTER = "2024-01-01T00:00:00Z", "2024-06-30", "2024-07-01T00:00:01Z"
LOGINS = {"simple": f"Basic {base64.b64encode(f'me:{PASSWORD}'.encode()).decode()}", "npm": f"Bearer {TOKEN}"}


class Index:
    def __init__(self):
        self.projects, self.packuments, self.files = {}, {}, {}
        self.requests, self.file_requests = [], []
        self.blocked = set()
        self.is_down = self.html_only = self.cuts_files = False

    def wheel(self, name, version, files=None, *, requires=(), points="", time=BEFORE):
        stem = name.replace("-", "_")
        info, filename = f"{stem}-{version}.dist-info", f"{stem}-{version}-py3-none-any.whl"
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        metadata += "".join(f"Requires-Dist: {line}\n" for line in requires)
        members = (files or {f"{stem}.py": f"VERSION = {version!r}\n"}) | {
            f"{info}/METADATA": metadata,
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/entry_points.txt": points,
        }
        members[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*members, f"{info}/RECORD"])
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            for path, text in members.items():
                archive.writestr(path, text)
        self.files |= {filename: content.getvalue(), f"{filename}.metadata": metadata.encode()}
        entry = {"filename": filename, "url": f"../get/{filename}?signed={PASSWORD}", "core-metadata": True}
        facts = {"hashes": {"sha256": hashlib.sha256(content.getvalue()).hexdigest()}, "upload-time": time}
        self.projects.setdefault(name, []).append(entry | facts)
        return filename

    def tarball(self, name, version, *, time=BEFORE, tag="latest", code=None, **manifest):
        manifest = {"name": name, "version": version, **manifest}
        members = {"package.json": json.dumps(manifest), "index.js": code or f"module.exports = '{version}';"}
        with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
            for path, text in members.items():
                (member := tarfile.TarInfo(f"package/{path}")).size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        self.files[filename := f"{len(self.files)}.tgz"] = content.getvalue()
        integrity = f"sha512-{base64.b64encode(hashlib.sha512(content.getvalue()).digest()).decode()}"
        page = self.packuments.setdefault(name, {"name": name, "versions": {}, "time": {}, "dist-tags": {}})
        dist = {"tarball": f"{self.url}/npm/get/{filename}", "integrity": integrity}
        page["versions"][version], page["time"][version] = manifest | {"dist": dist}, time
        page["dist-tags"][tag], page["readme"] = version, f"The README of {version}"

    def use(self, monkeypatch, folder):
        """Make it the user's only index."""
        for name in [name for name in os.environ if re.match("pip_|uv_|npm_config_", name, re.IGNORECASE)]:
            monkeypatch.delenv(name)
        (folder / "npmrc").write_text(f"registry={self.url}/npm/\n{self.url[5:]}/npm/:_authToken={TOKEN}\n")
        monkeypatch.setenv("NPM_CONFIG_USERCONFIG", str(folder / "npmrc"))
        for name in ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX", "UV_EXTRA_INDEX_URL"):
            monkeypatch.setenv(name, self.url.replace("//", f"//me:{PASSWORD}@") + "/simple")

    @asynccontextmanager
    async def serving(self):
        async with RawTestServer(self._list) as lists, RawTestServer(self._send) as files:
            self.url, self._files_url = f"http://127.0.0.1:{lists.port}", f"http://127.0.0.1:{files.port}"
            yield self

    async def _list(self, request):
        self.requests.append(request)
        kind, _, name = request.path.strip("/").partition("/")
        if self.is_down or request.headers.get("Authorization") != LOGINS.get(kind):
            return web.Response(status=503 if self.is_down else 401, text=f"Not with {PASSWORD}")
        if name in self.blocked:
            return web.Response(status=403)
        if name.startswith("get/"):
            return web.Response(status=302, headers={"Location": f"{self._files_url}/{name[4:]}"})
        if name not in (self.packuments if kind == "npm" else self.projects):
            return web.Response(status=404)
        if kind == "npm":
            return web.json_response(self.packuments[name])
        if not self.html_only:
            return web.json_response({"files": self.projects[name]})
        links = (f'<a href="{file["url"]}#sha256={file["hashes"]["sha256"]}">x</a>' for file in self.projects[name])
        return web.Response(text="".join(links), content_type="text/html")

    async def _send(self, request):
        self.file_requests.append(request)
        if not self.cuts_files:
            return web.Response(body=self.files[request.path[1:]])
        await (response := web.StreamResponse()).prepare(request)
        await response.write(self.files[request.path[1:]][:100])
        request.transport.close()
        return response
