"""The mirror over HTTP, in front of a private index."""

import json
from datetime import date
from types import SimpleNamespace

import aiohttp
import pytest
from yarl import URL

from harness_evaluator.tasks.mirror import indexes, pypi
from harness_evaluator.tasks.mirror.policy import MirrorPolicy
from harness_evaluator.tasks.mirror.projects import OwnPackages
from harness_evaluator.tasks.mirror.server import Mirror
from tests.tasks.mirror.index import AFTER, DAY, PASSWORD, TOKEN
from tests.tasks.projects import write

POLICY = MirrorPolicy(OwnPackages({"my-ledger": ""}, {"@acme/ledger": ""}), date.fromisoformat(DAY))
PAGES, FILES, NPM = f"{indexes.PYPI_HOST}/simple", f"{indexes.PYPI_FILES_HOST}/packages", indexes.NPM_HOST
ON_THE_HOST = SimpleNamespace(url=lambda port: f"http://127.0.0.1:{port}")


@pytest.fixture
async def mirror(index, monkeypatch, tmp_path):
    index.use(monkeypatch, tmp_path)
    async with Mirror(lambda: POLICY).serving() as served:
        yield served


async def get(mirror, path, method="GET", **headers):
    url = path if "://" in path else f"{mirror.url(ON_THE_HOST)}/{path}"
    async with aiohttp.request(method, URL(url, encoded=True), headers=headers) as response:
        body = await response.read()
    assert not any(secret in f"{response.reason}{response.headers}{body}" for secret in (PASSWORD, TOKEN))
    return response.status, body


async def test_a_page_stops_at_the_end_of_the_day_and_so_do_its_files(index, mirror):
    last, later = index.wheel("slug-it", "1.0", time=f"{DAY}T23:59:59Z"), index.wheel("slug-it", "2.0", time=AFTER)
    (file,) = json.loads((await get(mirror, f"{PAGES}/Slug_It/", Accept=pypi.JSON_TYPE))[1])["files"]
    assert await get(mirror, file["url"]) == (200, index.files[last])
    assert await get(mirror, f"{file['url']}.metadata") == (200, index.files[f"{last}.metadata"])
    page = (await get(mirror, f"{PAGES}/slug-it/"))[1].decode()
    assert f"{file['url']}#sha256={file['hashes']['sha256']}" in page and later not in page
    assert (await get(mirror, f"{FILES}/{later}"))[0] == 404


async def test_an_index_with_no_times_is_served_whole(index, mirror):
    index.html_only, later = True, index.wheel("slug-it", "2.0", time=AFTER)
    assert await get(mirror, f"{FILES}/{later}") == (200, index.files[later])


async def test_npm_tags_move_back(index, mirror):
    for version in ("1.9.0", "1.10.0", "2.0.0-rc.1", "1.2.1"):
        index.tarball("@acme/pad", version, tag="old")
    index.tarball("@acme/pad", "2.0.0", time=AFTER)
    index.tarball("@acme/pad", "3.0.0-rc.1", time=AFTER, tag="next")
    _, body = await get(mirror, f"{NPM}/@acme%2fpad")
    page = json.loads(body)
    assert page["dist-tags"] == {"latest": "1.10.0", "old": "1.2.1"}
    assert b'"2.0.0"' not in body and b"3.0.0" not in body
    assert await get(mirror, page["versions"]["1.9.0"]["dist"]["tarball"]) == (200, index.files["0.tgz"])
    assert (await get(mirror, f"{NPM}/@acme/pad/-/pad-2.0.0.tgz"))[0] == 404


async def test_the_projects_own_packages_are_refused_under_any_name(index, mirror):
    wheel = index.wheel("my-ledger", "1.0")
    index.tarball("@acme/ledger", "1.0.0")
    own = [f"{PAGES}/My.Ledger/", f"{FILES}/{wheel}", f"{FILES}/{wheel}.metadata", f"{FILES}/my-ledger-1.0.tar.gz"]
    for path in (*own, f"{NPM}/@acme%2FLedger", f"{indexes.YARN_HOST}/@acme/ledger/-/ledger-1.0.0.tgz"):
        status, body = await get(mirror, path)
        assert status == 403 and b"the project that you are working on" in body
    assert not index.requests
    index.projects["alias"], index.packuments["alias"] = index.projects["my-ledger"], index.packuments["@acme/ledger"]
    assert [(await get(mirror, path))[0] for path in (f"{PAGES}/alias/", f"{NPM}/alias")] == [404, 404]


async def test_only_a_release_of_the_project_that_is_installed_can_be_fetched_again(index, monkeypatch, tmp_path):
    index.use(monkeypatch, tmp_path)
    for version in ("1.0.0", "2.0.0"):
        index.tarball("ledger", version)
    installed = "node_modules/.pnpm/ledger@1.0.0/node_modules/ledger/package.json"
    write(tmp_path, {installed: '{"version": "1.0.0"}', "package.json": '{"version": "2.0.0"}'})
    (tmp_path / "node_modules/ledger").symlink_to(tmp_path)
    policy = MirrorPolicy(OwnPackages(npm={"ledger": ""}, node_modules=(tmp_path / "node_modules",)))
    async with Mirror(lambda: policy).serving() as mirror:
        paths = ("ledger/-/ledger-1.0.0.tgz", "ledger/-/ledger-2.0.0.tgz", "ledger")
        assert [(await get(mirror, f"{NPM}/{path}"))[0] for path in paths] == [200, 403, 403]


async def test_nothing_but_a_name_is_passed_on(index, mirror):
    wheel = index.wheel("slug-it", "1.0")
    for path in (f"{NPM}/..", f"{NPM}/@a/..", f"{NPM}/a%3Fb", f"{PAGES}/..%2Fx/", f"{FILES}/x", index.url[7:], "%ff"):
        assert (await get(mirror, path))[0] == 404
    assert (await get(mirror, f"{NPM}/pad", "PUT"))[0] == 405
    assert (await get(mirror, f"http://127.0.0.1:{mirror.port}/guess/{NPM}/pad"))[0] == 403
    assert not index.requests
    assert (await get(mirror, f"{FILES}/smuggled/{wheel}?smuggled", Cookie="smuggled", Range="smuggled"))[0] == 200
    assert not any("smuggled" in f"{each.url}{each.headers}" for each in (*index.requests, *index.file_requests))
    assert [each.headers.get("Authorization") for each in index.file_requests] == [None]


async def test_a_fault_lasts_until_the_same_request_succeeds(index, mirror):
    index.is_down, wheel = True, index.wheel("slug-it", "1.0")
    assert (await get(mirror, f"{PAGES}/slug-it/"))[0] == 502
    assert mirror.fault == "127.0.0.1 answered with status 503"
    index.is_down = False
    assert [(await get(mirror, f"{PAGES}/{name}/"))[0] for name in ("slug-it", "nothing")] == [200, 404]
    assert not mirror.fault
    index.cuts_files = True
    with pytest.raises(aiohttp.ClientPayloadError):
        await get(mirror, f"{FILES}/{wheel}")
    assert "broke off" in mirror.fault


async def test_a_blocked_package_is_no_fault_unless_all_are_forbidden(index, mirror):
    wheel = index.wheel("pip", "1.0")
    index.tarball("npm", "1.0.0")
    index.blocked = {"banned", f"get/{wheel}"}
    paths = (f"{PAGES}/banned/", f"{NPM}/banned", f"{FILES}/{wheel}")
    assert [(await get(mirror, path))[0] for path in paths] == [404, 404, 404] and not mirror.fault
    index.blocked |= {"pip", "npm"}
    assert [(await get(mirror, path))[0] for path in paths[:2]] == [502, 502] and "status 403" in mirror.fault


def test_each_registry_gets_its_own_login_and_proxy(index, monkeypatch, tmp_path):
    index.use(monkeypatch, tmp_path)
    lines = ["@a:registry=https://a.test/one/", "//a.test/one/:_authToken=one", "//a.test/two/:_auth=dHdv"]
    (tmp_path / "npmrc").write_text("\r\n".join(lines), encoding="utf-8-sig")
    variables = {"UV_INDEX": "my-own=https://b.test/simple", "UV_INDEX_MY_OWN_PASSWORD": "x"}
    variables |= dict.fromkeys(("HTTPS_PROXY", "https_proxy"), "proxy.test:1")
    for name, value in (variables | dict.fromkeys(("NO_PROXY", "no_proxy"), "b.test")).items():
        monkeypatch.setenv(name, value)
    settings = indexes.IndexSettings()
    assert str(settings.npm("@a/pad")) == "https://a.test/one" and URL("https://b.test/simple") in settings.pypi
    urls = ["https://a.test/one/x", "https://a.test/two/x", "https://b.test/x", "http://a.test/one/x", "https://c.test"]
    logins = [settings.login(URL(url)).get("Authorization") for url in urls]
    assert logins == ["Bearer one", "Basic dHdv", "Basic Ong=", None, None]
    assert [settings.proxy(URL(url)) for url in urls[1:3]] == ["http://proxy.test:1", None]
