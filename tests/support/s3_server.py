"""A minimal in-memory S3 server on loopback, which can simulate an outage."""

import io
import threading
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit
from xml.sax.saxutils import escape

ACCESS_KEY, SECRET_KEY = "AKIAPLANTED", "plantedSecretKey"


def read_chunks(stream):
    """Decode HTTP's chunked encoding, which aws-chunked also follows. Trailers are dropped."""
    body = b""
    while size := int(stream.readline().partition(b";")[0], 16):
        body += stream.read(size)
        stream.readline()
    while stream.readline().strip():
        pass
    return body


class S3Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_request(self):
        url = urlsplit(self.path)
        key = unquote(url.path).lstrip("/").partition("/")[2]
        query = {name: values[0] for name, values in parse_qs(url.query, keep_blank_values=True).items()}
        body = self.read_body()
        if self.command in ("PUT", "POST") and self.server.reject_upload(key):
            self.respond(503, "<Error><Code>ServiceUnavailable</Code><Message>Later</Message></Error>")
        elif f"Credential={ACCESS_KEY}/" not in self.headers.get("Authorization", ""):
            self.respond(403, "<Error><Code>AccessDenied</Code><Message>Denied</Message></Error>")
        elif self.command == "POST":
            self.respond_to_multipart_request(key, query)
        elif self.command == "PUT":
            if "partNumber" in query:
                self.server.parts.setdefault(key, {})[int(query["partNumber"])] = body
            else:
                self.server.objects[key] = body
            self.respond(200)
        elif self.command == "DELETE":
            self.server.objects.pop(key, None)
            self.respond(204)
        elif not key:
            self.respond(200, self.list_objects(query.get("prefix", ""), query.get("delimiter")))
        elif key not in self.server.objects:
            self.respond(404, "<Error><Code>NoSuchKey</Code></Error>")
        elif byte_range := self.headers.get("Range"):
            first_byte, last_byte = map(int, byte_range.removeprefix("bytes=").split("-"))
            self.respond(206, self.server.objects[key][first_byte : last_byte + 1])
        else:
            self.respond(200, self.server.objects[key])

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_request

    def read_body(self):
        if self.headers.get("Transfer-Encoding") == "chunked":
            body = read_chunks(self.rfile)
        else:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if "aws-chunked" in self.headers.get("Content-Encoding", ""):
            return read_chunks(io.BytesIO(body))
        return body

    def respond_to_multipart_request(self, key, query):
        if "uploads" in query:
            self.respond(
                200, "<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>"
            )
            return
        parts = self.server.parts.pop(key, {})
        self.server.objects[key] = b"".join(parts[number] for number in sorted(parts))
        self.respond(200, "<CompleteMultipartUploadResult><ETag>1</ETag></CompleteMultipartUploadResult>")

    def list_objects(self, prefix, delimiter):
        entries = set()
        for key, content in list(self.server.objects.items()):
            if not key.startswith(prefix):
                continue
            directory, separator, _ = key.removeprefix(prefix).partition("/")
            if delimiter and separator:
                entries.add(
                    f"<CommonPrefixes><Prefix>{escape(prefix + directory)}/</Prefix></CommonPrefixes>"
                )
            else:
                entries.add(f"<Contents><Key>{escape(key)}</Key><Size>{len(content)}</Size></Contents>")
        body = "".join(sorted(entries))
        return f"<ListBucketResult><KeyCount>{len(entries)}</KeyCount>{body}</ListBucketResult>"

    def respond(self, status, body=b""):
        content = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", '"1"')
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


class S3Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), S3Handler)
        self.objects = {}
        self.parts = {}
        self.rejections_per_key = 0
        """The server responds 503 to this many upload requests for each key."""
        self.rejection_counts = Counter()

    def get_uri(self, path):
        options = f"endpoint_override=127.0.0.1:{self.server_port}&scheme=http&region=us-east-1"
        return f"s3://{ACCESS_KEY}:{SECRET_KEY}@bucket/{path}?{options}"

    def reject_upload(self, key):
        """Return whether to reject this upload request, and count it if so."""
        if self.rejection_counts[key] >= self.rejections_per_key:
            return False
        self.rejection_counts[key] += 1
        return True


@contextmanager
def serve_s3():
    with S3Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
