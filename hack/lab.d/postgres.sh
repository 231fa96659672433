# PostgreSQL refuses to run as root, so root runs it as the user nobody, which may have no access to the
# checkout. Its data is always in /tmp, and if necessary its programs are installed in /var/cache.

drop_privileges=()
if ((EUID == 0)); then drop_privileges=(setpriv --reuid=65534 --regid=65534 --clear-groups); fi

get_postgres_prefix() {
  # env drops the capabilities that setpriv itself still holds.
  if "${drop_privileges[@]}" env test -x "$tools_dir"; then echo "$tools_dir/postgres"; else echo /var/cache/damper-lab/postgres; fi
}

run_postgres_client() { "$(get_postgres_prefix)/bin/$1" -h 127.0.0.1 -p "$(get_port postgres)" -U lab "${@:2}"; }

start_postgres() (
  flock 9 # both Airflow servers call this concurrently
  is_running postgres && exit
  local bin_dir data_dir
  bin_dir=$(get_postgres_prefix)/bin
  if [[ ! -d $run_dir/postgres ]]; then
    data_dir=$(mktemp -d /tmp/damper-postgres.XXXXXX)
    if ((EUID == 0)); then chown 65534 "$data_dir"; fi
    ln -sfn "$data_dir" "$run_dir/postgres"
    (cd / && "${drop_privileges[@]}" "$bin_dir/initdb" --no-sync -A trust -U lab -E UTF8 --locale=C.UTF-8 -D "$data_dir" >/dev/null)
  fi
  start_process postgres "${drop_privileges[@]}" "$bin_dir/postgres" -D "$(readlink "$run_dir/postgres")" -p "$(get_port postgres)" \
    -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off -c timezone=UTC
  wait_until_ready postgres run_postgres_client pg_isready -q -d postgres
) 9>"$run_dir/postgres.lock"

destroy_postgres() {
  stop_process postgres QUIT
  if [[ -L $run_dir/postgres ]]; then rm -rf "$(readlink "$run_dir/postgres")"; fi
}
