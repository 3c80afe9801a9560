"""Only the holder of the link gets in, and only from the console's own page."""

import threading
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

from tests.cli.harness import Cli

DOORS = (
    ("GET", "/", 200),
    ("GET", "/static/js/main.js", 200),
    ("GET", "/v1/events", 200),
    ("GET", "/v1/attachments/none", 404),
    ("POST", "/v1/attachments", 400),
)


def ask(link, method, path, headers):
    with closing(HTTPConnection(urlsplit(link).netloc, timeout=60)) as connection:
        connection.request(method, path, headers=headers)
        return connection.getresponse()


@pytest.mark.xdist_group("console")
def test_the_link_sets_the_cookie_that_every_request_needs(own_link, own_system):
    parts = urlsplit(own_link)
    welcome = ask(own_link, "GET", f"/?{parts.query}", {})
    cookie, *attributes = welcome.headers["Set-Cookie"].split("; ")
    assert (welcome.status, welcome.headers["Location"]) == (303, "/")
    assert {"HttpOnly", "SameSite=Lax"} <= set(attributes)
    assert own_system.token not in own_link + cookie
    assert ask(own_link, "GET", "/?token=%E2%9C%93", {}).status == 401

    for method, path, allowed in DOORS:
        for more, status in (
            ({"Origin": f"http://{parts.netloc}"}, allowed),
            ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, allowed),
            ({"Cookie": ""}, 401),
            ({"Cookie": cookie + "x"}, 401),
            ({"Host": f"localhost.example.com:{parts.port}"}, 403),
            ({"Origin": f"http://127.0.0.1:{parts.port + 1}"}, 403),
            ({"Origin": "null"}, 403),
            ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "image"}, 403),
            (
                {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
                200 if path == "/" else 403,
            ),
        ):
            response = ask(own_link, method, path, {"Cookie": cookie, **more})
            assert response.status == status, (path, more)
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]


@pytest.mark.xdist_group("console")
def test_it_listens_on_loopback_and_says_when_its_port_is_taken(own_link, own_system):
    port = urlsplit(own_link).port
    listening = [each for each in psutil.net_connections() if each.status == psutil.CONN_LISTEN]
    assert [each.laddr.ip for each in listening if each.laddr.port == port] == ["127.0.0.1"]
    error = Cli(own_system, own_system.root).error("console", "--port", str(port))
    assert f"port {port}: Address already in use" in error


def test_the_link_works_when_it_is_clicked_on_another_site(browser, own_link, own_client, tmp_path):
    (tmp_path / "index.html").write_text(f'<a href="{own_link}">The console</a>')
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as site,
        closing(browser.new_context()) as new,
    ):
        threading.Thread(target=site.serve_forever, args=[0.01]).start()
        try:
            page = new.new_page()
            page.goto(f"http://localhost:{site.server_port}/")
            page.get_by_role("link").click()
            expect(page.get_by_role("heading", name="New session")).to_be_visible()
        finally:
            site.shutdown()
