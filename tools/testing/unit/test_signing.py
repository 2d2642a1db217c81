# SPDX-License-Identifier: GPL-2.0
"""--sign, with Linux's sign-file, and SoftHSM for a token."""

import struct
from pathlib import Path

import click
import pytest

from plugsched.base import host
from plugsched.base.errors import Error
from plugsched.commands.main import whole
from plugsched.emit.sign import sign
from plugsched.kernel.target import Target
from scripts.linux import locate

CONTENT, PIN = b"a module\n", "12;3 4%"
URI = "pkcs11:token=fleet;object=modules;type=private"
SOFTHSM = Path("/usr/lib/softhsm/libsofthsm2.so")
# SoftHSM uses OpenSSL itself, and deadlocks if that leads back to the token.
OPENSSL_CONF = """openssl_conf = init
[init]
alg_section = algorithms
[algorithms]
default_properties = ?provider=default
"""


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """A directory with a key and its certificate, and enough of a Kbuild tree to sign."""
    work = tmp_path_factory.mktemp("keys")
    for name in ("scripts", "include/config"):
        (work / name).mkdir(parents=True)
    (work / "include/config/auto.conf").write_text("CONFIG_MODULE_SIG_SHA512=y\n")
    source = locate().pristine / "scripts/sign-file.c"
    host.run("gcc", "-o", work / "scripts/sign-file", source, "-lcrypto")
    request = "req -x509 -newkey rsa:2048 -subj /CN=Fleet -keyout key.pem -out cert.pem"
    host.run("openssl", *request.split(), "-passout", f"pass:{PIN}", cwd=work)
    return work


@pytest.fixture(scope="module")
def token(keys):
    if not SOFTHSM.exists():
        pytest.skip("This needs Debian's softhsm2 and pkcs11-provider.")
    (keys / "tokens").mkdir()
    (keys / "softhsm.conf").write_text(f"directories.tokendir = {keys}/tokens\n")
    (keys / "openssl.cnf").write_text(OPENSSL_CONF)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOFTHSM2_CONF", str(keys / "softhsm.conf"))
        patch.setenv("OPENSSL_CONF", str(keys / "openssl.cnf"))
        patch.setenv("PKCS11_PROVIDER_MODULE", str(SOFTHSM))
        for options in (
            "--init-token --free --label fleet --so-pin 4321",
            "--import key.pem --token fleet --label modules --id 01",
        ):
            host.run("softhsm2-util", *options.split(), "--pin", PIN, "--file-pin", PIN, cwd=keys)
        yield


def sign_and_verify(keys, key):
    (module := keys / "x.ko").write_bytes(CONTENT)
    sign(Target(keys, Path()), module, key, keys / "cert.pem")
    data = module.read_bytes().removesuffix(b"~Module signature appended~\n")
    (length,) = struct.unpack(">I", data[-4:])
    assert data[: -12 - length] == CONTENT
    (keys / "content").write_bytes(CONTENT)
    (keys / "signature").write_bytes(data[len(CONTENT) : -12])
    verify = "cms -verify -binary -inform DER -in signature -content content -certfile cert.pem"
    host.run("openssl", *verify.split(), "-CAfile", "cert.pem", cwd=keys)


def test_a_key_in_a_file_takes_its_passphrase(keys, monkeypatch):
    monkeypatch.delenv("KBUILD_SIGN_PIN", raising=False)
    with pytest.raises(Error, match="any passphrase in KBUILD_SIGN_PIN"):
        sign_and_verify(keys, keys / "key.pem")
    monkeypatch.setenv("KBUILD_SIGN_PIN", PIN)
    sign_and_verify(keys, keys / "key.pem")


def test_a_token_takes_its_pin_from_the_environment(keys, token, monkeypatch):
    monkeypatch.setenv("KBUILD_SIGN_PIN", PIN)
    sign_and_verify(keys, URI)


def test_a_pin_in_the_uri_has_precedence(keys, token, monkeypatch):
    monkeypatch.setenv("KBUILD_SIGN_PIN", "wrong")
    sign_and_verify(keys, f"{URI}?pin-value=12%3B3%204%25")


def test_a_wrong_pin_is_refused_and_not_shown(keys, token):
    with pytest.raises(Error, match=r"pin-value=\.\.\. and .* Check the URI, the PIN") as raised:
        sign_and_verify(keys, f"{URI}?pin-value=secret")
    assert "secret" not in str(raised.value)
    assert (keys / "x.ko").read_bytes() == CONTENT


def test_the_command_line_passes_a_uri_on_as_it_is():
    def parsed(*words):
        return whole().commands["build"].make_context("build", [".", "--sign", *words]).params

    uri, file = f"{URI}?pin-source=file:///run/pin", Path(__file__)
    assert parsed(uri, str(file))["sign"] == (uri, file)
    assert parsed(str(file), str(file))["sign"] == (file, file)
    with pytest.raises(click.BadParameter, match="CERT must be a file"):
        parsed(uri, uri)
