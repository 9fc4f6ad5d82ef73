"""Who is counted: addresses, listed clients and tokens."""

import base64
import datetime
import hashlib
import hmac
import json
import shutil
import time

import jwt
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from harness import PROTOCOLS, SOURCE_DIR, let_time_pass, penstock

SECRET = "a secret of at least thirty-two bytes"
OTHER_SECRET = "another secret, just as long as that"


def daily(count, **more):
    """A window that cannot end during a test."""
    return {"rate": f"{count}/day", "align": "first-request"} | more


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def public_pem(key, form=serialization.PublicFormat.SubjectPublicKeyInfo):
    return key.public_key().public_bytes(serialization.Encoding.PEM, form).decode()


def forged(header, claims, secret=None):
    def encode(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    signed = b".".join(encode(json.dumps(part).encode()) for part in (header, claims))
    signature = hmac.digest(secret.encode(), signed, hashlib.sha256) if secret else b""
    return (signed + b"." + encode(signature)).decode()


@pytest.fixture
def verifying(start):
    """Starts a gateway that answers 401 unless a token verifies."""

    def run(**settings):
        limit = daily(100, per="jwt:sub", missing="reject")
        gateway = start(jwt=settings, routes=[{"path": "/", "limit": limit}])
        return lambda token: gateway.get("/", bearer(token)).status

    return run


def test_addresses_have_their_own_counters_and_only_proxies_are_believed(start):
    route = {"path": "/", "limit": daily(2, per="ip"), "exempt": ["127.0.0.4"]}
    gateway = start(trusted_proxies=["127.0.0.1"], routes=[route])
    passed = [gateway.statuses(3, source=f"127.0.0.{last}").count(200) for last in (2, 3, 4)]
    assert passed == [2, 2, 3]
    assert gateway.get("/", {"X-Forwarded-For": "127.0.0.4"}, source="127.0.0.2").status == 429
    gateway.wait_for_log("127.0.0.2 sent X-Forwarded-For, which is ignored")
    assert gateway.get("/", {"X-Forwarded-For": "192.0.2.1, 127.0.0.2"}).status == 429
    assert gateway.get("/", {"X-Forwarded-For": "192.0.2.1"}).status == 200


@pytest.mark.parametrize("missing, passed", [("reject", 0), ("ip", 4), ("shared", 2), ("skip", 6)])
def test_a_missing_key(start, missing, passed):
    gateway = start(routes=[{"path": "/", "limit": daily(2, per="header:K", missing=missing)}])
    statuses = gateway.statuses(3, source="127.0.0.2") + gateway.statuses(3, source="127.0.0.3")
    assert statuses.count(200) == passed


def test_saving_the_clients_file_changes_a_plan_and_keeps_what_was_used(start, tmp_path):
    clients = tmp_path / "clients.json"
    clients.write_text(json.dumps([{"name": "ann", "keys": ["old-key"], "plan": "free"}]))
    limit = daily(0, per="client") | {"rate": {"free": "2/day", "pro": "5/day"}}
    gateway = start(
        clients={"key": "header:Authorization", "file": clients, "unknown": "reject"},
        routes=[{"path": "/", "limit": limit}],
        log={"level": "debug"},
    )
    assert gateway.statuses(3, "/", bearer("old-key")) == [200, 200, 429]
    clients.write_text(json.dumps([{"name": "ann", "keys": ["new-key"], "plan": "pro"}]))
    gateway.wait_for_log("reloaded ")
    assert gateway.get("/", bearer("old-key")).status == 401
    assert gateway.statuses(4, "/", bearer("new-key")) == [200, 200, 200, 429]
    assert "-key" not in gateway.log


def test_tokens_name_the_client_and_its_plan(start):
    rates = {"anonymous": "1/day", "free": "2/day", "pro": "4/day"}
    gateway = start(
        jwt={"secret": SECRET},
        clients={"key": "jwt:sub", "plan_from": "jwt:app.plan"},
        routes=[{"path": "/", "limit": daily(0, per="client") | {"rate": rates}}],
    )

    def passed(claims, secret=SECRET):
        return gateway.statuses(5, "/", bearer(jwt.encode(claims, secret))).count(200)

    assert passed({"sub": "ann", "app": {"plan": "Pro"}}) == 4
    assert passed({"sub": "ann", "app": {"plan": "pro"}, "jti": "another"}) == 0
    assert passed({"sub": 7, "app": {"plan": "free"}}) == 2
    assert passed({"sub": "cy", "app": {"plan": "unheard-of"}}) == 1
    assert passed({"sub": "di", "app": {"plan": "pro"}}, "wrong") == 1
    assert passed({"sub": "ed", "app": {"plan": "pro"}}, "wrong") == 0


def test_a_token_needs_the_right_time_issuer_and_audience(verifying):
    status = verifying(secret=[OTHER_SECRET, SECRET], issuer="us", audience="api")
    now = time.time()

    def status_with(**changes):
        claims = {"sub": "ann", "iss": "us", "aud": ["web", "api"], "exp": now + 600} | changes
        return status(jwt.encode(claims, SECRET, "HS512"))

    assert status_with() == status_with(aud="api") == status_with(nbf=now + 20) == 200
    for change in {"exp": now - 1}, {"exp": "never"}, {"nbf": now + 600}, {"iss": "them"}:
        assert status_with(**change) == 401
    assert status_with(aud="web") == status_with(aud=None) == status_with(sub="") == 401
    for broken in "", "..", "a.b.c", "e30.e30.e30", "x" * 20_000:
        assert status(broken) == 401


def test_a_token_that_was_good_expires(verifying):
    status = verifying(secret=SECRET)
    expiry = time.time() + 2
    token = jwt.encode({"sub": "ann", "exp": expiry}, SECRET)
    assert {status(token) for _ in range(4)} == {200}
    let_time_pass(max(0, expiry - time.time()), "the token must be refused from its expiry on")
    assert {status(token) for _ in range(4)} == {401}


def test_public_keys_verify_only_what_they_signed(verifying, tmp_path):
    by_rsa = rsa.generate_private_key(65537, 2048)
    by_curve, stranger = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    name = x509.Name.from_rfc4514_string("CN=issuer")
    day = datetime.datetime(2020, 1, 1)
    certificate = x509.CertificateBuilder(name, name, by_curve.public_key(), 1, day, day).sign(
        by_curve, hashes.SHA256()
    )
    (tmp_path / "curve.pem").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    status = verifying(
        public_key=[public_pem(by_rsa, serialization.PublicFormat.PKCS1), tmp_path / "curve.pem"]
    )
    claims = {"sub": "ann"}
    assert status(jwt.encode(claims, by_rsa, "RS256")) == 200
    assert status(jwt.encode(claims, by_curve, "ES256")) == 200
    assert status(jwt.encode(claims, stranger, "ES256")) == 401
    assert status(forged({"alg": "none"}, claims)) == 401
    assert status(forged({"alg": "RS256"}, claims)) == 401
    assert status(forged({"alg": "ES256"}, claims, "short")) == 401
    assert status(forged({"alg": "HS256"}, claims, public_pem(by_rsa))) == 401


def test_every_algorithm_verifies_its_signature_and_no_other(verifying):
    curves = {"ES256": ec.SECP256R1(), "ES384": ec.SECP384R1(), "ES512": ec.SECP521R1()}
    keys = {name: ec.generate_private_key(curve) for name, curve in curves.items()}
    keys |= {"EdDSA": ed25519.Ed25519PrivateKey.generate()}
    keys |= {"RS256": rsa.generate_private_key(65537, 2048)}
    status = verifying(secret=SECRET, public_key=list(map(public_pem, keys.values())))
    for bits in 256, 384, 512:
        keys |= {f"HS{bits}": SECRET, f"RS{bits}": keys["RS256"], f"PS{bits}": keys["RS256"]}
    for algorithm, key in keys.items():
        token, other = (jwt.encode({"sub": name}, key, algorithm) for name in ("ann", "bob"))
        assert status(token) == 200, algorithm
        signed, signature = token.rsplit(".", 1)
        for wrong in other.split(".")[2], "", signature[:20], signature[:-3], signature + "AAAA":
            assert status(f"{signed}.{wrong}") == 401, algorithm


def test_ed25519_is_accepted_under_its_own_name(verifying):
    key, stranger = (ed25519.Ed25519PrivateKey.generate() for _ in range(2))
    status = verifying(public_key=public_pem(key))
    signer = jwt.PyJWS([])
    signer.register_algorithm("Ed25519", jwt.algorithms.OKPAlgorithm())
    assert status(signer.encode(b'{"sub":"ann"}', key, "Ed25519")) == 200
    assert status(signer.encode(b'{"sub":"ann"}', stranger, "Ed25519")) == 401


def test_a_token_with_critical_extensions_is_refused(verifying):
    status = verifying(secret=SECRET)
    assert status(forged({"alg": "HS256", "x": 1}, {"sub": "ann"}, SECRET)) == 200
    for critical in ["x"], ["b64"], [], "x", None:
        header = {"alg": "HS256", "x": 1, "crit": critical}
        assert status(forged(header, {"sub": "ann"}, SECRET)) == 401


def test_a_list_of_plans_gets_the_highest_rate_among_them(start):
    rates = {"anonymous": "1/day", "default": "2/day", "free": "3/day", "pro": "4/day"}
    gateway = start(
        jwt={"secret": SECRET},
        usage_path="/usage",
        clients={"key": "jwt:sub", "plan_from": "jwt:roles"},
        routes=[{"path": "/", "limit": daily(0, per="client") | {"rate": rates}}],
    )

    def token(roles):
        return bearer(jwt.encode({"sub": str(roles), "roles": roles}, SECRET))

    lists = ["free", "PRO"], ["pro", "free"], ["staff", None, 7, "free"], ["staff"], []
    assert [gateway.statuses(5, "/", token(roles)).count(200) for roles in lists] == [4, 4, 3, 2, 2]
    usage = gateway.get("/usage", token(lists[0])).json()
    assert (usage["plan"], usage["limits"][0]["limit"]) == ("free, pro", 4)


def issued(issuer, secret, subject="42", audience="api"):
    return bearer(jwt.encode({"iss": issuer, "sub": subject, "aud": audience}, secret))


ISSUERS = [
    {"issuer": "us", "secret": SECRET, "audience": "api"},
    {"issuer": "them", "secret": OTHER_SECRET, "audience": "partner"},
]


def test_each_issuer_has_its_own_keys_audience_and_users(start):
    gateway = start(
        jwt=ISSUERS,
        usage_path="/usage",
        clients={"key": "jwt:sub", "unknown": "reject", "list": [{"name": "ann", "keys": "us#1"}]},
        routes=[{"path": "/", "limit": daily(2, per="client")}],
    )
    assert gateway.statuses(3, "/", issued("us", SECRET)) == [200, 200, 429]
    assert gateway.statuses(3, "/", issued("them", OTHER_SECRET, "42", "partner")) == [
        200,
        200,
        429,
    ]
    for wrong in ("us", OTHER_SECRET), ("them", OTHER_SECRET), ("else", SECRET), (None, SECRET):
        assert gateway.get("/", issued(*wrong, subject="7")).status == 401
    assert gateway.get("/usage", issued("us", SECRET, "1")).json()["client"] == "ann"
    for subject in "1", "us#1":
        impostor = issued("them", OTHER_SECRET, subject, "partner")
        assert "client" not in gateway.get("/usage", impostor).json()


def test_an_empty_prefix_keeps_the_counts_of_what_was_the_only_issuer(start):
    routes = [{"path": "/", "limit": daily(2, per="jwt:sub")}]
    gateway = start(jwt=ISSUERS[0], routes=routes)
    assert gateway.get("/", issued("us", SECRET)).status == 200
    gateway.reload(jwt=[ISSUERS[0] | {"prefix": ""}, ISSUERS[1]], routes=routes)
    assert gateway.statuses(2, "/", issued("us", SECRET)) == [200, 429]
    other = issued("them", OTHER_SECRET, "42", "partner")
    assert gateway.statuses(2, "/", issued("us", SECRET, "them#42")) == [200, 200]
    assert gateway.statuses(3, "/", other) == [200, 200, 429]


def test_a_key_marked_as_a_claim_needs_a_token(start):
    listed = [{"name": "ann", "keys": "jwt:42"}]
    clients = {"key": ["header:K", "jwt:sub"], "unknown": "reject", "list": listed}
    gateway = start(jwt=ISSUERS[0], usage_path="/usage", clients=clients)
    assert gateway.get("/usage", issued("us", SECRET)).json()["client"] == "ann"
    assert gateway.get("/usage", {"K": "42"}).status == 401


@pytest.mark.parametrize(
    "settings, complaint",
    [
        ({"jwt": {"secret": "s" * 31}}, "under 32 bytes"),
        ({"jwt": {"secret": [SECRET, "hunter2"]}}, "under 32 bytes"),
        ({"jwt": {"jwks_url": "https://a.test/k"}}, "audience: any"),
        ({"jwt": {"jwks_url": "https://a.test/k", "audience": []}}, "audience: any"),
        ({"jwt": [{"jwks_url": "https://a.test/k", "issuer": "a"}]}, "audience: any"),
        ({"jwt": {"secret": []}}, 'needs a "secret"'),
        ({"jwt": []}, "1 to 100"),
        ({"jwt": [{"secret": SECRET, "issuer": f"i{n}"} for n in range(101)]}, "1 to 100"),
        ({"jwt": [ISSUERS[0], {"secret": SECRET}]}, '"issuer"'),
        ({"jwt": [ISSUERS[0], ISSUERS[0]]}, "listed twice"),
        ({"jwt": [ISSUERS[0] | {"from": "cookie:t"}, ISSUERS[1]]}, "same for every issuer"),
        (
            {"jwt": ISSUERS, "clients": {"key": "jwt:sub", "list": [{"name": "a", "keys": "1"}]}},
            'prefix, such as "us#"',
        ),
    ],
)
def test_unsafe_or_unclear_token_settings_are_errors(new_gateway, settings, complaint):
    gateway = new_gateway()
    gateway.save(**settings)
    result = penstock("check", "-c", gateway.file)
    (error,) = result.stderr.splitlines()
    assert result.returncode == 2 and complaint in error and "hunter2" not in error


def test_a_token_may_have_16_kib(verifying):
    status = verifying(secret=SECRET)
    assert status(jwt.encode({"sub": "a" * 12_200}, SECRET)) == 200
    assert status(jwt.encode({"sub": "a" * 12_300}, SECRET)) == 401


def test_the_public_api_example_does_what_its_comments_say(new_gateway):
    gateway = new_gateway()
    shutil.copy(SOURCE_DIR / "config/clients.yaml", gateway.folder)
    gateway.save((SOURCE_DIR / "config/public-api.yaml").read_text())
    gateway.start("demo")
    assert gateway.get("/v1/export", {"X-API-Key": "bob-key"}).status == 200
    usage = gateway.get("/v1/usage", {"X-API-Key": "bob-key"}).json()
    monthly = next(limit for limit in usage["limits"] if limit["name"] == "monthly")
    assert (usage["client"], monthly["used"], monthly["remaining"]) == ("bob", 10, 9990)
    assert gateway.get("/v1/usage", bearer("acme-key")).json()["plan"] == "pro"


@pytest.mark.parametrize("protocol", PROTOCOLS, ids=str)
def test_the_model_example_gives_its_key_only_to_a_team_s_completions(start, upstream, protocol):
    text = (SOURCE_DIR / "config/llm-budget.yaml").read_text()
    text = text.replace("http://127.0.0.1:9000", upstream.url)
    gateway = start(text, env={"MODEL_API_KEY": "sk-model"}, protocol=protocol)
    team, path = bearer("support-key"), "/v1/chat/completions"
    assert gateway.request("POST", path).status == 401
    for method, target in ("GET", path), ("DELETE", f"{path}/c1"), ("POST", f"{path}/c1"):
        assert gateway.request(method, target, team).status == 404
    preflight = {"Origin": "https://a.test", "Access-Control-Request-Method": "POST"}
    assert gateway.request("OPTIONS", path, preflight).status == 200
    assert gateway.request("POST", path, team).status == 200
    sent = [request.headers.get("Authorization") for request in upstream.requests]
    assert sent == [None, "Bearer sk-model"]


def test_a_key_in_a_path_with_several_readings_is_logged_as_its_client(start):
    gateway = start(
        log={"access": "stdout"},
        clients={"key": "path:token", "list": [{"name": "ann", "keys": "a/b/c"}]},
        routes=[{"path": "/{token}/hook", "limit": "100/h"}],
    )
    assert gateway.get("/a%2Fb%2Fc/hook").status == 200
    gateway.stop()
    assert 'client="ann"' in gateway.output


def test_check_says_which_routes_need_a_key(new_gateway):
    gateway = new_gateway()
    gateway.save(
        clients={"key": "header:K", "unknown": "reject", "list": [{"name": "a", "keys": "k"}]},
        routes=[{"path": "/"}, {"path": "/docs", "public": True}],
    )
    closed, opened = penstock("check", "-c", gateway.file).stdout.split("\n\n")[1:]
    assert "needs a known key" in closed and "public" in opened


def test_explain_takes_curl_s_arguments():
    config = SOURCE_DIR / "config/public-api.yaml"
    result = penstock("explain", "-c", config, "-X", "PUT", "-H", "X-API-Key: bob-key", "/v1/x")
    assert result.returncode == 0
    assert "client    bob" in result.stdout and "as PUT /v1/x" in result.stdout
    assert penstock("explain", "-c", config, "-H", "no colon", "/").returncode == 2
