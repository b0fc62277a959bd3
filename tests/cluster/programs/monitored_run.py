"""Runs the command in its arguments in a new network namespace, and writes its network use to network.json.

All HTTP requests go to a loopback proxy that records and rejects them. A bridge with no ports gives Ray a
non-loopback address that it could listen on.
"""

import json
import os
import socketserver
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path

from tests.support.private_network import enable_loopback, run_ip_commands

proxy_requests = []


class RecordingProxy(socketserver.StreamRequestHandler):
    def handle(self):
        method_and_url = self.rfile.readline().decode().split()[:2]
        proxy_requests.append(" ".join(method_and_url))
        self.wfile.write(b"HTTP/1.0 502 Refused\r\n\r\n")


def start_proxy():
    """Return the environment variables that send HTTP requests to the new proxy."""
    proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), RecordingProxy)
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{proxy.server_address[1]}"
    variables = {"http_proxy": url, "https_proxy": url, "no_proxy": "127.0.0.1,localhost"}
    return variables | {name.upper(): value for name, value in variables.items()}


def list_listening_addresses():
    # psutil would scan the file descriptors of every process on the machine.
    command = ["ss", "--no-header", "--listening", "--tcp", "--numeric"]
    lines = subprocess.check_output(command, text=True).splitlines()
    hosts = [line.split()[3].rpartition(":")[0] for line in lines]
    return {host.strip("[]").removeprefix("::ffff:") for host in hosts}


def get_unauthenticated_status():
    """Return the dashboard's HTTP status for a request with no token, or None if it is not listening."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return opener.open("http://127.0.0.1:8265/api/jobs/", timeout=2).status
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return None


enable_loopback()
run_ip_commands(
    "link add unconnected type bridge",
    "addr add 10.9.0.2/24 dev unconnected",
    "link set unconnected up",
    "route add default dev unconnected",
)
environment = os.environ | start_proxy()
# This control request shows that the proxy would record one of Ray's.
control_script = "import requests; requests.get('http://control.invalid/')"
subprocess.run([sys.executable, "-c", control_script], env=environment)

process = subprocess.Popen(sys.argv[1:], env=environment)
listening_addresses = set()
unauthenticated_status = None
while process.poll() is None:
    listening_addresses |= list_listening_addresses()
    unauthenticated_status = unauthenticated_status or get_unauthenticated_status()
    time.sleep(0.5)
observations = {
    "proxy_requests": proxy_requests,
    "listening_addresses": sorted(listening_addresses),
    "unauthenticated_status": unauthenticated_status,
}
Path("network.json").write_text(json.dumps(observations))
sys.exit(process.returncode)
