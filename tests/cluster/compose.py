"""The compose file's services as plain processes, with the image's commands and variables.

They need a network of their own (see `isolated`), since they keep their addresses and ports. Only
a volume's path changes, to a folder.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from graphlib import TopologicalSorter
from pathlib import Path

from fernery.engine.cache import cache_folder
from tests.faults.isolation import ROOT
from tests.faults.processes import eventually

# What PostgreSQL's image does. With no locale set here, the database is in SQL_ASCII.
POSTGRES_IMAGE = """
echo "$POSTGRES_PASSWORD" | tr -d '\\n' >password
initdb -D /var/lib/postgresql/data -U "$POSTGRES_USER" --pwfile=password -A scram-sha-256 --no-sync
echo "CREATE DATABASE $POSTGRES_USER" | postgres --single -D /var/lib/postgresql/data postgres
exec postgres -D /var/lib/postgresql/data -h '*' -k ''
"""


def read_services(folder):
    """As Compose resolves them, with the folder's .env."""
    command = ["docker-compose", f"--file={ROOT}/docker-compose.yml", "config", "--format=json"]
    command.insert(1, f"--env-file={folder}/.env")
    resolved = subprocess.check_output(command, env={"PATH": os.environ["PATH"]}, text=True)
    return json.loads(resolved.replace("$$", "$"))["services"]


def our_image():
    """The defaults that the Dockerfile's last stage gives, under Compose's names for them."""
    stage = (ROOT / "Dockerfile").read_text().replace("\\\n", "").rpartition("\nFROM ")[2]
    lines = dict(re.findall(r"^([A-Z]+) (.*)", stage, re.MULTILINE))
    variables = dict(pair.split("=", 1) for pair in shlex.split(lines["ENV"]))
    return {
        "entrypoint": json.loads(lines["ENTRYPOINT"]),
        "command": json.loads(lines["CMD"]),
        "environment": variables | {"NUMBA_CACHE_DIR": str(cache_folder().parents[1])},
        "healthcheck": {"test": ["CMD", *json.loads(lines["HEALTHCHECK"].partition("CMD")[2])]},
    }


class Container:
    def __init__(self, service, folder):
        image = {"environment": {}}
        if "build" in service:
            image = our_image()
        elif "/postgres:" in service["image"]:
            as_user = ["unshare", "--map-user=nobody", "sh", "-ec", POSTGRES_IMAGE]
            image |= {"entrypoint": as_user, "command": []}
        self.service = image | {key: value for key, value in service.items() if value is not None}
        self._folder = folder
        self._volumes = {each["target"]: folder / each["source"] for each in service["volumes"]}
        variables = image["environment"] | service["environment"]
        self._environment = {name: self.path(value) for name, value in variables.items()}
        self._environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self.process = None

    def path(self, text):
        for target, folder in self._volumes.items():
            text = re.sub(rf"(?<![\w/]){target}\b", str(folder), text)
        return text

    def start(self):
        for folder in self._volumes.values():
            folder.mkdir(exist_ok=True)
        self.process = self._spawn([*self.service["entrypoint"], *self.service["command"]])

    def is_healthy(self):
        assert self.process.poll() is None
        check = self.service["healthcheck"]
        if check.get("disable"):
            return True
        kind, *command = check["test"]
        assert kind == "CMD"
        return (
            self._spawn(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).wait() == 0
        )

    def _spawn(self, command, **streams):
        command = [self.path(word) for word in command]
        return subprocess.Popen(command, env=self._environment, cwd=self._folder, **streams)


@contextmanager
def compose_up(folder):
    """Yields the containers by name, once all are healthy."""
    services = read_services(folder)
    # Not 127.0.0.1, so that a service which listens only there is out of the others' reach.
    names = {"127.0.0.1": "localhost", "127.0.0.2": " ".join(services)}
    (folder / "hosts").write_text("".join(f"{address} {names[address]}\n" for address in names))
    subprocess.run(["mount", "--bind", folder / "hosts", "/etc/hosts"], check=True)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)

    containers = {name: Container(service, folder) for name, service in services.items()}
    needs = {name: services.keys() & each.get("depends_on", ()) for name, each in services.items()}
    with ExitStack() as running:
        for name in TopologicalSorter(needs).static_order():
            for needed in needs[name]:
                eventually(containers[needed].is_healthy)
            containers[name].start()
            running.callback(containers[name].process.kill)
        for container in containers.values():
            eventually(container.is_healthy)
        yield containers
