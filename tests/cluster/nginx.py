"""nginx on loopback, with the site that docs/deployment.md gives."""

import re
import ssl
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.faults.processes import eventually
from tests.serving import free_port

GUIDE = Path(__file__).parents[2] / "docs/deployment.md"
TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextmanager
def nginx(folder, upstream_url, prefix):
    """Yields the service's address there, and a TLS context that trusts its certificate."""
    port, files = free_port(), folder / "lab.example"
    certify = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    names = ["subjectAltName=IP:127.0.0.1", "-keyout", f"{files}.key", "-out", f"{files}.crt"]
    subprocess.run([*certify.split(), *names], check=True, capture_output=True)

    (site,) = re.findall(r"^```nginx\n(.*?)^```", GUIDE.read_text(), re.MULTILINE | re.DOTALL)
    for documented, actual in {
        " /fernery/": f" {prefix}/",
        "127.0.0.1:8000": upstream_url.removeprefix("http://"),
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl": str(folder),
    }.items():
        assert documented in site
        site = site.replace(documented, actual)
    temporary = "".join(f"{kind}_temp_path {kind};" for kind in TEMPORARY)
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}\n"
        f"http {{ access_log off; {temporary}\n{site} }}"
    )
    with subprocess.Popen(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            eventually(lambda: (folder / "nginx.pid").exists() or process.poll() is not None)
            assert process.poll() is None
            trust = ssl.create_default_context(cafile=f"{files}.crt")
            yield f"https://127.0.0.1:{port}{prefix}", trust
        finally:
            process.terminate()
