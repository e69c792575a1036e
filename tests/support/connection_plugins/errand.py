"""A connection of a site's own. Like a container's, it runs one command at a time, in the folder that it is told."""

import os
import shutil
import subprocess

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.connection import ConnectionBase

DOCUMENTATION = """
name: errand
short_description: Run commands in a folder
description: [For tests.]
options:
  home: {description: The worker's home., vars: [{name: errand_home}]}
  takes_input: {description: Whether it can pipeline., type: bool, default: true, vars: [{name: errand_takes_input}]}
"""


class Connection(ConnectionBase):
    transport = "errand"

    @property
    def has_pipelining(self):
        return self.get_option("takes_input")

    def _connect(self):
        if not os.path.isdir(self.get_option("home")):
            raise AnsibleConnectionFailure("there is no such container")
        self._connected = True

    def exec_command(self, cmd, in_data=None, sudoable=True):
        super().exec_command(cmd, in_data, sudoable)
        if in_data and not self.has_pipelining:
            raise AnsibleError("this connection does not support pipelining")
        home = self.get_option("home")
        done = subprocess.run(
            cmd, shell=True, input=in_data or b"", capture_output=True, cwd=home, env={**os.environ, "HOME": home}
        )
        return done.returncode, b"Welcome!\n" + done.stdout.replace(b"\n", b"\r\n"), done.stderr

    def put_file(self, in_path, out_path):
        shutil.copyfile(in_path, out_path)

    def fetch_file(self, in_path, out_path):
        shutil.copyfile(in_path, out_path)

    def close(self):
        self._connected = False
