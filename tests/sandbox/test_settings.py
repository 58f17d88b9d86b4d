"""Builds get the host's package index settings, and nothing else of the user's."""

import os
from unittest import mock

from harness_evaluator.sandbox.install import host_settings


def test_index_proxy_and_certificate_settings_are_passed_and_no_others(tmp_path):
    (tmp_path / "ca.pem").write_text("certificate")
    (tmp_path / ".npmrc").write_text("\ufeffregistry = https://npm.invalid/\r\nprefix=/opt/mine\r\n")
    (tmp_path / "pip.conf").write_text(
        f"[global]\nindex-url = https://pip.invalid\ncert = {tmp_path}/ca.pem\nuser = 1\n"
    )
    host = {"HOME": str(tmp_path), "PIP_CONFIG_FILE": f"{tmp_path}/pip.conf", "https_proxy": "proxy", "NPM_TOKEN": "x"}

    with mock.patch.dict(os.environ, host, clear=True):
        env, files = host_settings("/home/build")

    assert env["PIP_INDEX_URL"] == env["UV_INDEX_URL"] == "https://pip.invalid"
    assert env["https_proxy"] == "proxy" and not {"NPM_TOKEN", "PIP_USER", "HOME"} & env.keys()
    assert files[env["SSL_CERT_FILE"].removeprefix("/home/build/")].content == b"certificate"
    assert b"registry=https://npm.invalid/\n" in files[".npmrc"].content and b"prefix" not in files[".npmrc"].content
