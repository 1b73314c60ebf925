"""What the mirror takes for a genuine provider or engine, checked by gpgv."""

import base64
import hashlib
import re
import subprocess

import pytest

from terrace.mirror import engines, providers, signatures
from terrace.mirror.sources import ENGINE_SOURCE, PROVIDER_SOURCE
from terrace.mirror.upstream import Corrupt, Unavailable
from terrace_runner.engine.architecture import PLATFORM
from tests.support.hosts import WebHost, releases_at, zipped
from tests.support.signing import Signer, publisher

pytestmark = pytest.mark.exhaustive

THING = providers.Provider("registry.terraform.io", "team", "thing")
TOFUS_THING = providers.Provider("registry.opentofu.org", "team", "thing")
PACKAGE, FORGED = (zipped({"terraform-provider-thing": content}) for content in ("program", "forged"))
SUMS = "/packages/team/thing/1.0.0/SHA256SUMS"
each_engine = pytest.mark.parametrize("engine", ["terraform", "tofu"])


@pytest.fixture(scope="module")
def stranger():
    return Signer()


@pytest.fixture
def host(settings, tmp_path):
    with WebHost(tmp_path, tls=False) as web:
        web.package = web.add_provider("team/thing", "1.0.0", PACKAGE)
        settings.MIRROR_DIR = tmp_path / "cache"
        settings.PROVIDER_SOURCES = [f"{provider.host}={web.url}" for provider in (THING, TOFUS_THING)]
        settings.ENGINE_SOURCES = {engine: [releases_at(web.url, engine)] for engine in engines.ENGINES}
        yield web


def provider(which=THING):
    with providers.package(which, "1.0.0", PLATFORM).file as file:
        return file.read()


def program(engine):
    with engines.program(engine, "1.9.0", PLATFORM).file as file:
        return file.read()


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def sums_of(archive):
    return re.sub(r"linux_\w+\.zip$|darwin_\w+\.zip$", "SHA256SUMS", archive)


def forge(host, archive, sums, forged, *, checksums):
    if checksums:
        host.files[sums] = host.files[sums].replace(sha256(host.files[archive]).encode(), sha256(forged).encode())
    host.files[archive] = forged


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ("package", "its checksum is"),
        ("package shasum", "do not list terraform-provider-thing"),
        ("package shasum checksums", "do not match their signature"),
        ("package shasum checksums signature", "no signature by a key that is trusted"),
    ],
)
def test_a_tampered_provider_is_refused_each_time_and_not_cached(host, settings, stranger, changed, cause):
    genuine = dict(host.files)
    forge(host, host.package, SUMS, FORGED, checksums="checksums" in changed)
    if "shasum" in changed:
        host.release_of("team/thing", "1.0.0")["shasum"] = sha256(FORGED)
    if "signature" in changed:
        host.files[f"{SUMS}.sig"] = stranger.sign(host.files[SUMS])

    for ask in (providers.package, providers.description):
        with pytest.raises(Corrupt, match=cause):
            ask(THING, "1.0.0", PLATFORM)

    assert not (settings.MIRROR_DIR / "packages").exists()
    host.files |= genuine
    host.release_of("team/thing", "1.0.0")["shasum"] = sha256(PACKAGE)
    assert provider() == PACKAGE


@each_engine
@pytest.mark.parametrize(("checksums", "cause"), [(False, "its checksum is"), (True, "do not match their signature")])
def test_a_tampered_engine_is_refused(host, engine, checksums, cause):
    archive = host.add_release(engine, "1.9.0", b"genuine")
    forge(host, archive, sums_of(archive), zipped({engine: "forged"}), checksums=checksums)

    with pytest.raises(Corrupt, match=cause):
        program(engine)

    host.add_release(engine, "1.9.0", b"genuine")
    assert program(engine) == b"genuine"


@pytest.mark.parametrize(("address", "version"), [("team/thing", "0.9.0"), ("team/other", "1.0.0")])
def test_another_packages_signed_checksums_do_not_pass(host, settings, address, version):
    host.files["/key.asc"] = publisher().key.encode()
    settings.PROVIDER_SOURCES = [f"{THING.host}={host.url}#key={host.url}/key.asc"]
    host.add_provider(address, version, FORGED)
    release = host.release_of("team/thing", "1.0.0")
    name = release["filename"]
    release |= host.release_of(address, version)
    with pytest.raises(Corrupt, match="offers another package"):
        provider()

    release["filename"] = name
    with pytest.raises(Corrupt, match="do not list"):
        provider()


def test_a_registry_may_name_its_files_as_it_likes(host):
    host.add_provider("team/former-name", "1.0.0", PACKAGE)
    host.release_of("team/thing", "1.0.0").update(host.release_of("team/former-name", "1.0.0"))

    assert provider() == PACKAGE


def test_another_releases_signed_checksums_do_not_pass(host):
    old, new = (host.add_release("terraform", version, version) for version in ("1.8.0", "1.9.0"))
    host.files[new] = host.files[old]
    for suffix in ("", ".sig"):
        host.files[sums_of(new) + suffix] = host.files[sums_of(old) + suffix]

    with pytest.raises(Corrupt, match="do not list"):
        program("terraform")


def test_only_opentofus_registry_may_list_no_key(host):
    host.files[f"{SUMS}.sig"] = b"no signature"
    with pytest.raises(Corrupt, match="no signature"):
        provider(TOFUS_THING)

    host.release_of("team/thing", "1.0.0")["signing_keys"] = {"gpg_public_keys": None}

    assert provider(TOFUS_THING) == PACKAGE
    with pytest.raises(Corrupt, match="lists no signing key"):
        provider()


def test_an_operators_key_replaces_the_registrys_also_for_what_is_cached(host, settings, stranger, tmp_path):
    assert provider() == PACKAGE
    (tmp_path / "own.asc").write_text(stranger.key)
    settings.PROVIDER_SOURCES = [f"{THING.host}={host.url}#key={tmp_path}/own.asc"]
    with pytest.raises(Corrupt, match="no signature by a key that is trusted"):
        provider()

    host.files[f"{SUMS}.sig"] = stranger.sign(host.files[SUMS])

    assert providers.description(THING, "1.0.0", PLATFORM)["release"]["keys"] == [{"ascii_armor": stranger.key}]


@each_engine
def test_an_engine_needs_its_makers_signature_unless_the_operator_says_otherwise(host, settings, engine):
    sums = sums_of(host.add_release(engine, "1.9.0", b"own build"))
    checked, unchecked = ([f"{host.url}/{engine}{key}"] for key in ("", "#key=none"))
    settings.ENGINE_SOURCES = {engine: checked + unchecked}
    with pytest.raises(Corrupt, match="no signature by a key that is trusted"):
        program(engine)
    del host.files[sums + engines.ENGINES[engine].signature_suffix]

    settings.ENGINE_SOURCES = {engine: unchecked}
    assert program(engine) == b"own build"

    settings.ENGINE_SOURCES = {engine: checked}
    with pytest.raises(Corrupt, match=r"have no signature .* #key=none"):
        program(engine)


@pytest.mark.parametrize(
    ("engine", "fingerprint"),
    [("terraform", "C874011F0AB405110D02105534365D9472D7468F"), ("tofu", "E3E6E43D84CB852EADB0051D0C0AF313E5FD9F80")],
)
def test_the_makers_keys_have_their_published_fingerprints(tmp_path, engine, fingerprint):
    argv = ["gpg", "--homedir", tmp_path, "--with-colons", "--show-keys", engines.KEYS / f"{engine}.asc"]

    assert re.findall(r"^pub:.*\nfpr:+(\w+)", subprocess.check_output(argv, text=True), re.MULTILINE) == [fingerprint]


def test_an_expired_key_passes_and_a_revoked_one_does_not():
    signer = Signer(made="20200101T000000", expires="1d")
    signer.renew()
    signature = signer.sign(b"sums")
    signatures.verify(b"sums", signature, [publisher().key, signer.key])
    with pytest.raises(Corrupt):
        signatures.verify(b"other sums", signature, [signer.key])

    older_copy = signer.key
    signer.revoke()

    with pytest.raises(Corrupt, match="revoked"):
        signatures.verify(b"sums", signature, [older_copy, signer.key])


def test_a_key_that_gpgv_cannot_read_does_not_hide_the_one_that_signed():
    # A public key packet of version 6, with an Ed25519 key.
    packet = base64.b64encode(bytes.fromhex("c62a 06 63877fe3 1b 00000020") + bytes(32)).decode()
    newer = f"-----BEGIN PGP PUBLIC KEY BLOCK-----\n\n{packet}\n-----END PGP PUBLIC KEY BLOCK-----\n"
    key, signature = publisher().key, publisher().sign(b"sums")

    for keys in ([key, newer], [newer + key], [key, "no key"], [key.partition("-----END")[0]], [key.rstrip("-\n")]):
        signatures.verify(b"sums", signature, keys)
        with pytest.raises(Corrupt, match="do not match"):
            signatures.verify(b"other sums", signature, keys)
    for keys in ([newer], ["no key"]):
        with pytest.raises(Corrupt):
            signatures.verify(b"sums", signature, keys)


@pytest.mark.parametrize("how", ["--sign", "--clearsign"])
def test_a_signed_message_is_no_signature_of_the_checksums(how):
    with pytest.raises(Corrupt):
        signatures.verify(b"forged sums", publisher().sign(b"sums", how), [publisher().key])


def test_nothing_passes_without_gpgv(host, settings, tmp_path):
    settings.GPGV = str(tmp_path / "absent")

    with pytest.raises(Unavailable, match="without GnuPG's gpgv"):
        provider()


def test_what_an_earlier_release_cached_unchecked_is_fetched_again(host, settings):
    (folder := settings.MIRROR_DIR / "packages/providers" / str(THING)).mkdir(parents=True)
    for version in ("1.0.0", "6.6.6"):
        (folder / f"{version}_{PLATFORM}.zip").write_bytes(FORGED)
        (folder / f"{version}_{PLATFORM}.zip.sha256").write_text(sha256(FORGED))

    assert (providers.versions(THING)["versions"], provider()) == (["1.0.0"], PACKAGE)


def test_only_a_source_with_signatures_can_name_a_key():
    def allowed(pattern, *sources):
        return [source for source in sources if re.fullmatch(pattern, f"{source}#key=/own.asc")]

    url = "https://example.com"
    assert allowed(ENGINE_SOURCE, "official", "/a", url, "conda-forge", f"conda={url}") == ["official", "/a", url]
    assert allowed(PROVIDER_SOURCE, "/a", url, f"example.com={url}") == [f"example.com={url}"]
