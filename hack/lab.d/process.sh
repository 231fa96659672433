# Port allocation and process control.
#
# Every descendant of a server inherits DAMPER_LAB_OWNER. That identifies orphaned tasks, and ensures
# that a stale PID file never selects an unrelated process.

# find_free_ports prints a port for each listener, below the dynamic ranges of the kernel and Nomad.
find_free_ports() {
  local base_port name used_ports
  used_ports=$(cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | awk '{sub(/.*:/, "", $2); print $2}' || true)
  while :; do
    base_port=$((10000 + RANDOM % 1250 * 8))
    grep -qxFf <(printf '%04X\n' $(seq $base_port $((base_port + 7)))) <<<"$used_ports" || break
  done
  for name in airflow3 airflow2 nomad nomad-rpc nomad-serf postgres spare; do echo "$name $((base_port++))"; done
}

get_port() { awk -v name="$1" '$1 == name {print $2}' "$run_dir/ports"; }
get_url() { echo "http://127.0.0.1:$(get_port "$1")"; }

# SPT_NOENV stops Python's setproctitle from overwriting the environment that /proc shows.
export_owner() { export DAMPER_LAB_OWNER=$run_dir/$1 SPT_NOENV=1; }

list_owned_pids() { grep -lzxsF "DAMPER_LAB_OWNER=$run_dir/$1" /proc/[0-9]*/environ | cut -d/ -f3 || true; }

# get_start_time prints a live process's start time, which distinguishes it from a later one with the same PID.
get_start_time() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" {print $20}' || true; }

is_running() {
  local pid start_time
  [[ -s $run_dir/$1.pid ]] && read -r pid start_time <"$run_dir/$1.pid" && [[ -n $start_time && $(get_start_time "$pid") == "$start_time" ]]
}

start_process() { # name, command
  (
    export_owner "$1"
    cd /
    setsid "${@:2}" >"$run_dir/$1.log" 2>&1 </dev/null 9>&- &
    echo "$! $(get_start_time $!)" >"$run_dir/$1.pid"
  )
}

wait_until_ready() { # name, readiness command
  local deadline=$((SECONDS + 300))
  until "${@:2}"; do
    if ! is_running "$1" || ((SECONDS > deadline)); then
      tail -n 20 "$run_dir/$1.log" >&2
      exit_with_error "$1 did not start; see $run_dir/$1.log"
    fi
    sleep 0.25
  done
}

# stop_process stops only the server process: as in a real restart, Nomad's tasks keep running.
stop_process() { # name, signal
  is_running "$1" || return 0
  local pid deadline=$((SECONDS + 20))
  read -r pid _ <"$run_dir/$1.pid"
  kill -"${2:-TERM}" "$pid"
  while is_running "$1"; do
    if ((SECONDS > deadline)); then kill -KILL -- "-$pid" 2>/dev/null || true; fi
    sleep 0.1
  done
}

# kill_process_tree kills the server and all its descendants.
kill_process_tree() {
  local pids
  for _ in {1..100}; do
    pids=$(list_owned_pids "$1")
    [[ -n $pids ]] || return 0
    # shellcheck disable=SC2086
    kill -KILL $pids 2>/dev/null || true
    sleep 0.1
  done
  exit_with_error "processes of $1 did not exit after SIGKILL: $pids"
}
