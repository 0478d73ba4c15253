"""The commands that talk to a server trust the same roots as downloads do."""

import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hearth_server import hearth


class Models(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        body = json.dumps({"data": [{"id": "served", "max_model_len": 4096}]}).encode()
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def tls_server(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with HTTPServer(("127.0.0.1", 0), Models) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        yield f"https://127.0.0.1:{server.server_port}", certificate
        server.shutdown()


def test_a_server_is_trusted_through_ssl_cert_file_and_not_without(tls_server, tmp_path):
    url, certificate = tls_server
    environment = {"PATH": str(tmp_path), "HOME": str(tmp_path)}
    assert "no server answers" in hearth("launch", "claude", "--url", url, env=environment).stderr
    trusting = environment | {"SSL_CERT_FILE": str(certificate)}
    assert "claude is not on PATH" in hearth("launch", "claude", "--url", url, env=trusting).stderr
