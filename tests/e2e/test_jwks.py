"""Token keys fetched from a `jwks_url`."""

import json

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from harness import H1, H1_TLS, H2_TLS, in_background, wait_until
from harness.admin import Admin
from harness.certificates import authority

LIMIT = {"rate": "1000000/h", "per": "jwt:sub", "missing": "reject"}


@pytest.fixture(scope="module")
def keys():
    return {name: rsa.generate_private_key(65537, 2048) for name in ("old", "new")}


def describe_curve_key(key):
    point = key.public_key().public_numbers()
    x, y = (jwt.utils.base64url_encode(n.to_bytes(32, "big")).decode() for n in (point.x, point.y))
    return {"kty": "EC", "crv": "P-256", "x": x, "y": y}


class Issuer:
    def __init__(self, server, keys):
        self.keys, self.published, self.fetches = keys, ["old"], 0
        self.url = f"{server.url}/jwks.json"
        self.headers, self.redirects = {}, {}
        self._server = server
        server.handler = self.handle

    def serve(self, text):
        self._server.handler = lambda stream: stream.reply(body=text.encode())

    def handle(self, stream):
        target = stream.read_message().target
        if target in self.redirects:
            status, location = self.redirects[target]
            return stream.reply(status, {"Location": location})
        assert target == "/jwks.json"
        self.fetches += 1
        if self.published is None:
            return stream.reply(500)
        describe = jwt.algorithms.RSAAlgorithm.to_jwk
        listed = [
            json.loads(describe(self.keys[name].public_key())) | {"kid": name}
            for name in self.published
        ]
        stream.reply(200, self.headers, json.dumps({"keys": listed}).encode())

    def bearer(self, key, named=None, **claims):
        claims = {"sub": "ann", "aud": "api"} | claims
        token = jwt.encode(claims, self.keys[key], "RS256", {"kid": named or key})
        return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def issuer(new_upstream, keys):
    return Issuer(new_upstream(H1_TLS), keys)


@pytest.fixture
def start(start, issuer):
    def run(trusted=True, settings=None, workers=2, **changes):
        env = {"SSL_CERT_FILE": authority().cert} if trusted else {}
        settings = settings or {"jwks_url": issuer.url, "audience": "api"} | changes
        return start(jwt=settings, routes=[{"path": "/", "limit": LIMIT}], env=env, workers=workers)

    return run


def test_published_keys_verify_and_rotate(start, issuer):
    gateway, old, new = start(), issuer.bearer("old"), issuer.bearer("new")
    wait_until(lambda: gateway.get("/", old).status == 200, "the first fetch")
    assert gateway.get("/", issuer.bearer("new", named="old")).status == 401
    issuer.published = ["new"]
    wait_until(lambda: gateway.get("/", new).status == 200, "the rotation")
    assert gateway.get("/", old).status == 401


def test_a_token_that_came_before_its_key_works_once_that_is_published(start, issuer):
    gateway, early = start(workers=1), issuer.bearer("new")
    assert gateway.get("/", early).status == 401
    wait_until(lambda: issuer.fetches == 2, "a fetch that is too early")
    issuer.published = ["old", "new"]
    wait_until(lambda: gateway.get("/", early).status == 200, "another fetch")


def test_a_key_that_is_replaced_under_the_same_name_is_fetched(start, issuer, keys):
    gateway, old, new = start(), issuer.bearer("old"), issuer.bearer("new", named="old")
    issuer.keys = {"old": keys["new"]}
    wait_until(lambda: gateway.get("/", new).status == 200, "the new key")
    assert gateway.get("/", old).status == 401


@pytest.mark.parametrize("left", [[], ["new"]], ids=["last", "one of two"])
def test_a_withdrawn_key_stops_working(start, issuer, left):
    issuer.headers = {"Cache-Control": "public, max-age=1"}
    gateway, old = start(), issuer.bearer("old")
    assert gateway.statuses(4, "/", old) == [200] * 4
    issuer.published = left
    wait_until(lambda: gateway.get("/", old).status == 401, "the withdrawal")
    assert gateway.statuses(4, "/", old) == [401] * 4


def test_an_answer_that_is_no_set_withdraws_nothing(start, issuer):
    issuer.headers = {"Cache-Control": "max-age=0"}
    gateway = start()
    issuer.serve("<h1>Back soon</h1>")
    gateway.wait_for_log("no set of keys; keeping the keys known")
    assert gateway.get("/", issuer.bearer("old")).status == 200


@pytest.mark.parametrize("audience, status", [("api", 401), (["any"], 401), ("any", 200)])
def test_a_token_for_another_application_needs_audience_any(start, issuer, audience, status):
    assert start(audience=audience).get("/", issuer.bearer("old", aud="other")).status == status


def test_each_issuer_is_believed_only_for_its_own_tokens(start, issuer, new_upstream, keys):
    other = Issuer(new_upstream(H1_TLS), keys)
    other.published = ["new"]
    urls = {"a": issuer.url, "a2": issuer.url, "b": other.url}
    listed = [{"issuer": name, "jwks_url": url, "audience": "api"} for name, url in urls.items()]
    gateway = start(settings=listed)
    assert (issuer.fetches, other.fetches) == (1, 1)

    def statuses(key):
        return [gateway.get("/", issuer.bearer(key, iss=name)).status for name in urls]

    assert (statuses("old"), statuses("new")) == ([200, 200, 401], [401, 401, 200])
    gateway.reload(jwt=listed[1:2])
    assert (statuses("old"), statuses("new")) == ([401, 200, 401], [401, 401, 401])


@pytest.mark.parametrize("protocol", [H1, H1_TLS, H2_TLS], ids=str)
def test_redirects_are_followed(start, issuer, new_upstream, keys, protocol):
    first = Issuer(server := new_upstream(protocol), keys)
    first.redirects = {
        "/a/b/start": (301, "../next?x=1#y"),
        "/a/next?x=1": (302, "/c"),
        "/c": (303, f"//127.0.0.1:{server.port}/d"),
        "/d": (307, issuer.url.replace("jwks.json", "e")),
    }
    issuer.redirects = {"/e": (308, "jwks.json")}
    gateway = start(jwks_url=f"{server.url}/a/b/start")
    assert gateway.get("/", issuer.bearer("old")).status == 200


@pytest.mark.parametrize(
    "location, complaint",
    [
        ("{plain}", "from https to http"),
        ("/start", "more than five times"),
        ("unix:/run/keys.sock", "no valid http or https URL"),
        ("h2c://127.0.0.1:1/", "no valid http or https URL"),
        ("", "no valid http or https URL"),
    ],
)
def test_an_unsafe_redirect_is_not(start, issuer, new_upstream, keys, location, complaint):
    plain = Issuer(new_upstream(), keys)
    issuer.redirects = {"/start": (302, location.format(plain=plain.url))}
    gateway = start(jwks_url=issuer.url.replace("jwks.json", "start"))
    gateway.wait_for_log(complaint)
    assert (gateway.get("/", issuer.bearer("old")).status, plain.fetches) == (401, 0)


def test_invented_key_names_do_not_flood_the_issuer(start, issuer):
    gateway = start()
    assert {gateway.get("/", issuer.bearer("new", f"x{n}")).status for n in range(50)} == {401}
    assert issuer.fetches < 10


def test_the_gateway_starts_while_the_issuer_is_down(start, issuer):
    issuer.published = None
    gateway, old = start(), issuer.bearer("old")
    gateway.wait_for_log("(warn|error).*jwks")
    issuer.published = ["old"]
    wait_until(lambda: gateway.get("/", old).status == 200, "another fetch")


def test_an_issuer_that_does_not_verify_is_not_believed(start, issuer):
    gateway = start(trusted=False)
    gateway.wait_for_log("(warn|error).*certificate")
    assert gateway.get("/", issuer.bearer("old")).status == 401


def test_a_set_has_100_keys_and_a_token_that_names_none_is_tried_with_8(start, issuer):
    keys = {index: ec.generate_private_key(ec.SECP256R1()) for index in range(1, 151)}
    listed = [describe_curve_key(key) | {"kid": str(index)} for index, key in keys.items()]
    issuer.serve(json.dumps({"keys": listed}))
    gateway = start()

    def status(index, header):
        token = jwt.encode({"sub": "ann", "aud": "api"}, keys[index], "ES256", header)
        return gateway.get("/", {"Authorization": f"Bearer {token}"}).status

    assert [status(index, {"kid": str(index)}) for index in (100, 101)] == [200, 401]
    assert [status(index, {}) for index in (8, 9)] == [200, 401]


@pytest.mark.parametrize("size, status", [(1 << 20, 200), (16 << 20, 401)])
def test_a_set_may_have_1_mib(start, issuer, keys, size, status):
    key = json.loads(jwt.algorithms.RSAAlgorithm.to_jwk(keys["old"].public_key()))
    issuer.serve(json.dumps({"keys": [key]}).ljust(size))
    assert start().get("/", issuer.bearer("old")).status == status


def test_a_reload_behind_one_that_waits_for_an_issuer_is_applied(new_gateway, new_upstream):
    silent = new_upstream()
    silent.manual()
    gateway = new_gateway()
    gateway.defaults["admin"] = "127.0.0.1:0"
    gateway.save()
    admin = Admin(gateway.start("run", "--no-watch"))
    gateway.save(jwt={"jwks_url": silent.url, "audience": "api"})
    first = in_background(admin.request, "POST", "/api/reload")
    silent.next()
    gateway.save()
    assert (admin.request("POST", "/api/reload").status, first.result().status) == (200, 200)
