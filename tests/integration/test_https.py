import pytest
from django.test import Client


@pytest.fixture
def login_page(db, settings):
    settings.PUBLIC_URL = "https://terrace.example.com"
    settings.ALLOWED_HOSTS = ["terrace.example.com", "127.0.0.1"]
    return lambda host, **headers: Client().get("/accounts/login/", headers={"Host": host, **headers})


def test_the_public_host_is_https_only(login_page):
    assert login_page("terrace.example.com").url == "https://terrace.example.com/accounts/login/"

    secure = login_page("terrace.example.com", **{"X-Forwarded-Proto": "https"})

    assert secure.cookies["terrace_csrf"]["secure"]
    assert "max-age=31536000" in secure.headers["Strict-Transport-Security"]


def test_a_port_forward_still_works(login_page):
    plain = login_page("127.0.0.1:8000")

    assert (plain.status_code, plain.cookies["terrace_csrf"]["secure"]) == (200, "")
    assert "Strict-Transport-Security" not in plain.headers


def test_an_unknown_host_is_refused(login_page):
    assert login_page("elsewhere.example.com").status_code == 400
