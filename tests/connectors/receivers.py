"""Mocks of what alarms are sent to, on loopback."""

import json
import threading
import time
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer
from typing import NamedTuple


class Call(NamedTuple):
    time: float
    path: str
    headers: dict
    body: bytes
    status: int

    @property
    def json(self):
        return json.loads(self.body)


class _Running:
    daemon_threads = True
    request_queue_size = 128

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Posts(BaseHTTPRequestHandler):
    def do_POST(self):
        status, headers, text = self.server.answer
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.calls.append(Call(time.time(), self.path, dict(self.headers), body, status))
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class Receiver(_Running, ThreadingHTTPServer):
    """Keeps each POST, and gives `answer`: a status, headers and text."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Posts)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"
        self.answer, self.calls = (200, {}, ""), []


class _Smtp(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 mock\r\n")
        for command in self.rfile:
            if command.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                mail = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.mails.append(message_from_bytes(mail, policy=policy.default))
            self.wfile.write(
                b"221 bye\r\n" if command.upper().startswith(b"QUIT") else b"250 ok\r\n"
            )


class Mailbox(_Running, ThreadingTCPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Smtp)
        self.port, self.mails = self.server_address[1], []
