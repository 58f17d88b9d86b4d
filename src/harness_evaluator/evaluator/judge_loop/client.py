"""The `finalize_submission` command. It runs in the box under the task's own Python, which may be an old one."""

import argparse
import http.client
import json
import sys
from pathlib import Path


def main(address: str, path: str, arguments: "list[str]") -> int:
    parser = argparse.ArgumentParser("finalize_submission", description="Submit the files in outputs/ to the judge.")
    parser.add_argument("--summary", required=True, metavar="TEXT", help="what you did")
    parser.add_argument("files", nargs="*", metavar="FILE", help="files to check, beside those of the cases")
    asked = parser.parse_intermixed_args(arguments)
    files = [name if name.startswith("outputs/") else str(Path.cwd() / name) for name in asked.files]
    connection = http.client.HTTPConnection(address)
    connection.request("POST", path, json.dumps({"summary": asked.summary, "files": files}))
    reply = connection.getresponse()
    sys.stdout.buffer.write(reply.read() + b"\n")
    return 0 if reply.status == 200 else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2], sys.argv[3:]))
