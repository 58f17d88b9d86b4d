import json
import sys
from pathlib import Path

given = dict(zip(sys.argv[1::2], map(Path, sys.argv[2::2]), strict=True))
answer = given["--submission"] / "answer.txt"
right = answer.exists() and answer.read_text() == "42"
given["--result"].write_text(json.dumps({"status": "pass" if right else "fail"}))
