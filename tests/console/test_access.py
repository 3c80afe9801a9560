"""Only the holder of the link gets in, and only from the console's own page."""

from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest

from tests.cli.harness import Cli

pytestmark = pytest.mark.xdist_group("console")

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
}
DOORS = (
    ("GET", "/", {}, 200),
    ("GET", "/static/js/main.js", {}, 200),
    ("GET", "/channel", UPGRADE, 101),
    ("GET", "/images/none", {}, 404),
    ("POST", "/images", {}, 400),
)
ORDER = """async (orders) => {
    const socket = new WebSocket(`ws://${location.host}/channel`);
    await new Promise((resolve) => (socket.onopen = resolve));
    const answers = [];
    for (const order of orders) {
        socket.send(JSON.stringify(order));
        answers.push(await new Promise((resolve) => {
            socket.onmessage = ({ data }) => resolve(JSON.parse(data)[0].error.reason);
            socket.onclose = ({ code }) => resolve(code);
        }));
    }
    return answers;
}"""


def ask(link, method, path, headers):
    with closing(HTTPConnection(urlsplit(link).netloc, timeout=60)) as connection:
        connection.request(method, path, headers=headers)
        return connection.getresponse()


def test_the_link_sets_the_cookie_that_every_request_needs(own_link, own_system):
    parts = urlsplit(own_link)
    welcome = ask(own_link, "GET", f"/?{parts.query}", {})
    cookie, *attributes = welcome.headers["Set-Cookie"].split("; ")
    assert (welcome.status, welcome.headers["Location"]) == (303, "/")
    assert {"HttpOnly", "SameSite=Strict"} <= set(attributes)
    assert own_system.token not in own_link + cookie
    assert ask(own_link, "GET", "/?token=%E2%9C%93", {}).status == 401

    for method, path, headers, allowed in DOORS:
        for more, status in (
            ({"Origin": f"http://{parts.netloc}"}, allowed),
            ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, allowed),
            ({"Cookie": ""}, 401),
            ({"Cookie": cookie + "x"}, 401),
            ({"Host": f"localhost.example.com:{parts.port}"}, 403),
            ({"Origin": f"http://127.0.0.1:{parts.port + 1}"}, 403),
            ({"Origin": "null"}, 403),
            ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "image"}, 403),
        ):
            response = ask(own_link, method, path, {"Cookie": cookie, **headers, **more})
            assert response.status == status, (path, more)
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]


def test_it_listens_on_loopback_and_says_when_its_port_is_taken(own_link, own_system):
    port = urlsplit(own_link).port
    listening = [each for each in psutil.net_connections() if each.status == psutil.CONN_LISTEN]
    assert [each.laddr.ip for each in listening if each.laddr.port == port] == ["127.0.0.1"]
    error = Cli(own_system, own_system.root).error("console", "--port", str(port))
    assert f"port {port}: Address already in use" in error


def test_the_page_can_name_only_its_own_calls_and_no_file(own_page, own_client):
    session_id = own_client.create_session(cwd="/").id
    prompt = {"session_id": session_id, "text": "", "images": [__file__], "request_id": ""}
    orders = [
        {"id": 1, "name": "close"},
        {"id": 2, "name": "get_session", "arguments": {"session_id": 7}},
        {"id": 3, "name": "prompt", "arguments": prompt},
        {"id": "four"},
    ]
    answers = ["NOT_SUPPORTED", "INVALID_FIELD", "ATTACHMENT_NOT_FOUND", 1008]
    assert own_page.evaluate(ORDER, orders) == answers
