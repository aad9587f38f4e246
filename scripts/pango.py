"""The PDF needs Pango. Installs it where that takes no password, and otherwise prints the command."""

import subprocess
import sys

from auditor.report.pdf import PangoMissingError, to_pdf

try:
    to_pdf("")
except PangoMissingError as missing:
    unattended = 'sudo() { if [ "$(id -u)" = 0 ]; then "$@"; else command sudo -n "$@"; fi; }; '
    if subprocess.run(["sh", "-c", unattended + missing.command], stdin=subprocess.DEVNULL).returncode:
        print(f"Pango is missing, so reports will have no PDF. To get it: {missing.command}", file=sys.stderr)
