import json
import re
import shutil
import subprocess

from support import rayscreen, unavailable

# In a network namespace with only loopback, an attempt to reach out is seen by strace but goes nowhere.
ISOLATED = ("unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")


def test_the_whole_demo_connects_to_nothing_but_loopback(stem, tmp_path):
    if not (shutil.which("strace") and shutil.which("unshare")) or subprocess.run([*ISOLATED, "true"]).returncode:
        unavailable("strace, ip and network namespaces")
    trace, out = tmp_path / "trace", tmp_path / "demo"
    strace = ("strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,sendto,sendmsg,sendmmsg", "-s0", "-o", trace)
    done = rayscreen("demo", "--out", out, "--scans", 66, "--epochs", 2, "--json", prefix=(*ISOLATED, *strace))

    calls = trace.read_text()
    addresses = set(re.findall(r'inet_addr\("([^"]*)"\)|inet_pton\(AF_INET6, "([^"]*)"', calls))
    assert addresses and {"".join(pair) for pair in addresses} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "htons(53)" not in calls  # a resolver on loopback would pass the question on
    summary = json.loads(done.stdout)
    assert summary["log_loss"] < summary["constant_log_loss"] and len(summary["results"]) == 4
    assert (out / "report.html").exists() and (out / "model" / "card.json").exists()
