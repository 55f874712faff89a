"""Requests that schemathesis makes up from the server's own description of itself."""

import json
import subprocess
import sys
from collections import defaultdict

CHECKS = "not_a_server_error,status_code_conformance,response_schema_conformance"


def test_schemathesis_finds_no_server_error(server, tmp_path):
    command = [sys.executable, "-m", "schemathesis.cli", "run"]
    command += [f"http://{server.address}/openapi.json", "--checks", CHECKS]
    command += ["--seed", "0", "--max-examples", "15", "--suppress-health-check", "all"]
    command += ["--phases", "examples,coverage,fuzzing", "--report-har-path", "sent.json"]
    command += ["--exclude-path-regex", "/versions/.*/infer"]  # a slow repeat of the other
    ending = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ending.returncode == 0, ending.stdout + ending.stderr

    statuses = defaultdict(set)
    for each in json.loads((tmp_path / "sent.json").read_bytes())["log"]["entries"]:
        statuses[each["request"]["url"].rpartition("/")[2]].add(each["response"]["status"])
    assert statuses["score"] & statuses["infer"] >= {200, 400}  # so it did reach the model
