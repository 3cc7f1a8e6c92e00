#!/usr/bin/env bash
# What `ray up` runs on each node: node.sh install | head | worker HEAD_ADDRESS | stop
set -euo pipefail
cd "$(dirname "$0")/.."
private=$PWD/.node # its log, and whatever Ray spills to disk
mkdir -p -m 700 "$private"

set -a
RAY_USAGE_STATS_ENABLED=0
RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9 # `ray start` sends one report even when they are off
RAY_worker_niceness=0 # at Ray's 15, any other work on the machine starves the workers
if [ -d cluster/offline/weights ]; then RAYSCREEN_WEIGHTS=$PWD/cluster/offline/weights; fi
if [ -f cluster/site.env ]; then . cluster/site.env; fi
PATH=$PWD/.venv/bin:$PATH
set +a

install() {
    bash cluster/venv.sh
    if [ -d cluster/offline/wheels ]; then export PIP_NO_INDEX=1 PIP_FIND_LINKS=$PWD/cluster/offline/wheels; fi
    python -m pip install --disable-pip-version-check --quiet --constraint constraints.txt --editable .
}

# By its id, since `ray stop` would end every Ray on the machine.
stop() {
    [ -f "$private/pid" ] && pkill --pidfile "$private/pid" --full "ray start" || return 0
    timeout 60 tail --pid "$(cat "$private/pid")" -f /dev/null || pkill -KILL --session "$(cat "$private/pid")"
}

start() {
    stop
    ulimit -n 65536 2>/dev/null || ulimit -n "$(ulimit -Hn)" # Ray keeps sockets open for every worker
    : >"$private/log"
    # The address that SSH came to. Left to itself, Ray takes the one that leads to the internet, or else loopback.
    read -r _ _ address _ <<<"$SSH_CONNECTION"
    PYTHONUNBUFFERED=1 setsid nohup ray start --block --node-ip-address "$address" "$@" \
        --object-spilling-directory "$private/spill" </dev/null >>"$private/log" 2>&1 &
    echo $! >"$private/pid"
    until grep -q "Ray runtime started" "$private/log"; do
        kill -0 $! 2>/dev/null || { cat "$private/log" >&2; exit 1; }
        sleep 0.5
    done
}

case ${1:-} in
install | stop) "$1" ;;
head) start --head --port 6379 --autoscaling-config "$HOME/ray_bootstrap_config.yaml" ;;
worker) start --address "$2:6379" ;;
*) echo "usage: node.sh install | head | worker HEAD_ADDRESS | stop" >&2; exit 2 ;;
esac
