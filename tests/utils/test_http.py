import httpx
import pytest

from emberwatch.utils.http import ChallengeAuth


@pytest.mark.parametrize(
    ("challenges", "expected_scheme"),
    [
        (['Digest realm="cam", nonce="1", qop="auth"'], "Digest"),
        (['Basic realm="cam"', 'Digest realm="cam", nonce="1"'], "Digest"),
        (['Basic realm="cam"'], "Basic"),
    ],
)
def test_credentials_follow_the_challenge_and_are_reused(challenges, expected_scheme):
    schemes = []

    def respond(request):
        schemes.append(request.headers.get("authorization", "none").split()[0])
        headers = [("WWW-Authenticate", challenge) for challenge in challenges]
        return httpx.Response(200) if schemes[-1] == expected_scheme else httpx.Response(401, headers=headers)

    with httpx.Client(transport=httpx.MockTransport(respond), auth=ChallengeAuth("admin", "secret")) as client:
        assert [client.get("http://127.0.0.1/").status_code for _ in range(2)] == [200, 200]
    assert schemes == ["none", expected_scheme, expected_scheme]
