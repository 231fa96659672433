# One Nomad agent. start_nomad makes it both server and client; a cluster has one lab for each agent.

start_nomad_agent() { # flags of `nomad agent`
  mkdir -p "$run_dir/nomad/config"
  cp "$module_dir/nomad.hcl" "$run_dir/nomad/config/10-lab.hcl"
  printf 'ports {\n  http = %s\n  rpc = %s\n  serf = %s\n}\n' \
    "$(get_port nomad)" "$(get_port nomad-rpc)" "$(get_port nomad-serf)" >"$run_dir/nomad/config/20-ports.hcl"
  if [[ -n ${DAMPER_LAB_NOMAD_CONFIG:-} ]]; then cp "$DAMPER_LAB_NOMAD_CONFIG" "$run_dir/nomad/config/30-extra.hcl"; fi
  rm -f "$run_dir/nomad.log"
  start_process nomad "$tools_dir/nomad/bin/nomad" agent -config "$run_dir/nomad/config" -data-dir "$run_dir/nomad/data" "$@"
  wait_until_ready nomad search_nomad_log 'Nomad agent started'
}

start_nomad() {
  is_running nomad && return
  # A client that registers before the server's keyring is ready retries after up to 30 s.
  # Restarting the agent is faster.
  for _ in 1 2 3 4; do
    stop_process nomad KILL
    start_nomad_agent -server -bootstrap-expect=1 -client -servers="127.0.0.1:$(get_port nomad-rpc)"
    wait_until_ready nomad search_nomad_log 'node registration complete|error registering'
    search_nomad_log 'error registering' || return 0
    sleep 0.5
  done
  wait_until_ready nomad search_nomad_log 'node registration complete'
}

# Unlike the API, the log is readable regardless of the TLS and ACL settings.
search_nomad_log() { grep -Eqs "$1" "$run_dir/nomad.log"; }

# When Nomad runs as root, each task leaks mounts and cgroups.
remove_nomad_mounts() {
  local alloc_dir
  ((EUID == 0)) || return 0
  { findmnt -rn -o TARGET | while read -r target; do printf '%b\n' "$target"; done | grep -F "$run_dir/nomad/" || true; } |
    sort -r | xargs -r -d '\n' umount -l
  for alloc_dir in "$run_dir"/nomad/data/alloc/*-*; do
    rmdir /sys/fs/cgroup/{nomad.slice,*/nomad}/{,*/}"${alloc_dir##*/}".* 2>/dev/null || true
  done
}
