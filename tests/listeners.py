"""A webhook and a mail server on loopback, which keep what they are sent."""

import email.policy
import json
import socketserver
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Listener:
    def __init__(self, server):
        self.messages, self._server = [], server
        server.listener, server.daemon_threads = self, True
        self.port = server.server_address[1]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Webhook(_Listener):
    """It answers with `status`, and only while `open` is set. `on_message` is given each that it takes."""

    def __init__(self, on_message=lambda message: None):
        super().__init__(ThreadingHTTPServer(("127.0.0.1", 0), _Hook))
        self.url, self.status, self.open = f"json://127.0.0.1:{self.port}/s3cr3t-path", 200, threading.Event()
        self.open.set()
        self.tries, self.on_message = 0, on_message

    @property
    def titles(self):
        return [message["title"] for message in self.messages]


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        hook, body = self.server.listener, self.rfile.read(int(self.headers["Content-Length"]))
        hook.tries += 1
        if not hook.open.wait(30):
            return
        if (status := hook.status) == 200:
            hook.messages.append(message := json.loads(body))
            hook.on_message(message)
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Mailbox(_Listener):
    def __init__(self):
        super().__init__(socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Mail))
        self.url = f"mailto://127.0.0.1:{self.port}?from=reconciler@example.com&to=on-call@example.com"


class _Mail(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                data = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.listener.messages.append(email.message_from_bytes(data, policy=email.policy.default))
            self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")
