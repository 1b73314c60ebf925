"""Stands in for a cloud: it knows what was created, whatever Terrace believes."""

import socketserver
import threading
from dataclasses import dataclass
from itertools import pairwise

NAMES = ("first", "second", "third")
READER, WRITER = "reader-role", "writer-role"


@dataclass(frozen=True)
class Creation:
    # Names one run, and so one plan.
    round: str
    name: str
    id: str
    pod: str
    # The credential that the engine had.
    role: str

    @property
    def address(self):
        return f'terraform_data.{self.name}["{self.round}"]'


def module(host, port):
    """Each run creates three resources, one after the other, and deletes those of the run before."""
    resources = "".join(
        f"""
resource "terraform_data" "{name}" {{
  for_each   = toset([var.round])
  depends_on = [{f"terraform_data.{earlier}" if earlier else ""}]
  provisioner "local-exec" {{
    interpreter = ["bash", "-ec"]
    command     = <<-END
      exec 3<>/dev/tcp/{host}/{port}
      echo ${{each.key}} {name} ${{self.id}} $HOSTNAME $ROLE >&3
      read <&3
      sleep 1
    END
  }}
}}"""
        for earlier, name in pairwise(["", *NAMES])
    )
    return f'variable "round" {{}}\n{resources}\noutput "id" {{ value = terraform_data.{NAMES[-1]}[var.round].id }}\n'


class Recording(socketserver.StreamRequestHandler):
    def handle(self):
        if len(words := self.rfile.readline(1000).decode().split()) == 5:
            with self.server.changed:
                self.server.creations.append(Creation(*words))
                self.server.changed.notify_all()
            self.wfile.write(b"noted\n")


class Witness(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", port), Recording)
        self.creations, self.changed = [], threading.Condition()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def wait_for(self, count, seconds):
        """The newest creation, once there are that many."""
        with self.changed:
            return self.creations[-1] if self.changed.wait_for(lambda: len(self.creations) >= count, seconds) else None
