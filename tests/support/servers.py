"""Small servers on loopback that note what reaches them."""

import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or b"reached"
        self.server.requests.append((self.command, self.path, self.headers))
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def do_CONNECT(self):
        """As a proxy would, but the one request that comes through the tunnel is answered here."""
        self.server.requests.append((self.command, self.path, self.headers))
        self.send_response(200)
        self.end_headers()
        self.handle_one_request()

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """Answers `reached`, or with the body that it was sent."""

    def __init__(self, certificate=None, host="127.0.0.1"):
        super().__init__((host, 0), _Handler)
        self.requests = []
        self.url = f"{'https' if certificate else 'http'}://{host}:{self.server_port}"
        self.address = f"localhost:{self.server_port}"
        if certificate:
            context = tls_context(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def tls_context(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate.with_name("server.pem"), certificate.with_name("server.key"))
    return context


def make_certificate(folder, hosts=()):
    """Return the certificate of a new authority. Beside it is one that it signed for the loopback and `hosts`."""
    folder.mkdir(parents=True, exist_ok=True)
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = "".join(f",DNS:{host}" for host in hosts)
    script = f"""
    {new} -subj /CN=Authority -keyout authority.key -out authority.pem -addext keyUsage=keyCertSign
    {new} -subj /CN=localhost -keyout server.key -out server.pem -CA authority.pem -CAkey authority.key \
        -addext basicConstraints=CA:false -addext subjectAltName=DNS:localhost,IP:127.0.0.1{names}
    """
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True, capture_output=True)
    return folder / "authority.pem"
