# Airflow 3 and 2, each with a database named after the server. Only the API server runs: a test
# starts a scheduler when it needs one.

uses_sqlite() { [[ $1 == airflow3 && -e $run_dir/sqlite ]]; }

export_airflow_env() {
  [[ -d $run_dir/$1 ]] || exit_with_error "$1 is not running: run 'hack/lab up $1'"
  local secret
  secret=$(<"$run_dir/$1/secret")
  export PATH=$tools_dir/$1/bin:$PATH AIRFLOW_HOME=$run_dir/$1 PYTHONWARNINGS=ignore PYTHONNOUSERSITE=1
  unset PYTHONDONTWRITEBYTECODE # each start would recompile Airflow, which biases the benchmark towards damper
  export AIRFLOW_CONFIG=$run_dir/$1/airflow.cfg NO_PROXY=127.0.0.1 no_proxy=127.0.0.1
  export AIRFLOW__DATABASE__SQL_ALCHEMY_CONN=postgresql+psycopg2://lab@127.0.0.1:$(get_port postgres)/$1
  if uses_sqlite "$1"; then AIRFLOW__DATABASE__SQL_ALCHEMY_CONN=sqlite:///$run_dir/$1/airflow.db; fi
  export AIRFLOW__CORE__DAGS_FOLDER=$run_dir/$1/dags AIRFLOW__CORE__LOAD_EXAMPLES=False
  export AIRFLOW__CORE__FERNET_KEY= # unencrypted, so that a test can read what was stored
  export AIRFLOW__CORE__EXECUTOR=LocalExecutor AIRFLOW__CORE__PARALLELISM=${AIRFLOW__CORE__PARALLELISM:-2}
  export AIRFLOW__CORE__HOSTNAME_CALLABLE=${AIRFLOW__CORE__HOSTNAME_CALLABLE:-socket.gethostname} # the default queries DNS
  export AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL=0 AIRFLOW__CORE__MIN_SERIALIZED_DAG_FETCH_INTERVAL=0
  export AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT=120
  if [[ $1 == airflow3 ]]; then
    # Airflow creates an async engine that the lab does not use, and conda cannot resolve asyncpg's dependencies.
    export AIRFLOW__DATABASE__SQL_ALCHEMY_CONN_ASYNC=sqlite+aiosqlite:///$run_dir/$1/unused.db
    export AIRFLOW__API__HOST=127.0.0.1 AIRFLOW__API__PORT=$(get_port "$1") AIRFLOW__API__WORKERS=1
    export AIRFLOW__API__BASE_URL=$(get_url "$1") AIRFLOW__CORE__EXECUTION_API_SERVER_URL=$(get_url "$1")/execution/
    export AIRFLOW__API__SECRET_KEY=$secret AIRFLOW__API_AUTH__JWT_SECRET=${AIRFLOW__API_AUTH__JWT_SECRET:-$secret}
    export AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS=admin:admin,damper:admin,op:op,viewer:viewer
    export AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL=${AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL:-2} AIRFLOW__DAG_PROCESSOR__BUNDLE_REFRESH_CHECK_INTERVAL=2
    export AIRFLOW__DAG_PROCESSOR__PARSING_PROCESSES=1
    export AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT=60 # a loaded machine exceeds the default of 5 seconds
  else
    export AIRFLOW__WEBSERVER__BASE_URL=$(get_url "$1") AIRFLOW__WEBSERVER__SECRET_KEY=$secret
    export AIRFLOW__WEBSERVER__SESSION_BACKEND=securecookie
    export AIRFLOW__WEBSERVER__AUTH_RATE_LIMITED=False # tests log in more than 5 times in 40 seconds
    export AIRFLOW__API__AUTH_BACKENDS=airflow.api.auth.backend.basic_auth,airflow.api.auth.backend.session
    export AIRFLOW__USAGE_DATA_COLLECTION__ENABLED=False AIRFLOW__DATABASE__LOAD_DEFAULT_CONNECTIONS=False
    export AIRFLOW__SCHEDULER__DAG_DIR_LIST_INTERVAL=2 AIRFLOW__SCHEDULER__PARSING_PROCESSES=1
  fi
}

start_airflow() {
  uses_sqlite "$1" || start_postgres
  if [[ ! -d $run_dir/$1 ]]; then
    mkdir -p "$run_dir/$1/dags"
    head -c 48 /dev/urandom | base64 >"$run_dir/$1/secret"
  fi
  export_airflow_env "$1"
  [[ -e $run_dir/$1/migrated ]] || create_database "$1"
  is_running "$1" || "start_$1_api"
  wait_until_ready "$1" curl -sf -m 10 -o /dev/null "$(get_url "$1")/api/v$((${1#airflow} - 1))/version"
}

start_airflow3_api() {
  echo '{"admin": "admin", "damper": "damper", "op": "op", "viewer": "viewer"}' \
    >"$AIRFLOW_HOME/simple_auth_manager_passwords.json.generated"
  start_process airflow3 airflow api-server
}

# This is what `airflow webserver` runs, without the monitor process that loads all of Airflow a second time.
start_airflow2_api() {
  start_process airflow2 gunicorn --preload --workers 2 --timeout 120 --no-control-socket --bind "127.0.0.1:$(get_port airflow2)" \
    --config "$module_dir/airflow2_server.py" 'airflow.www.app:cached_app()'
}

start_scheduler() {
  export_airflow_env "$1"
  is_running "$1-scheduler" || start_process "$1-scheduler" airflow scheduler --skip-serve-logs
  # Airflow 2's scheduler parses DAG files itself.
  if [[ $1 == airflow3 ]]; then is_running "$1-processor" || start_process "$1-processor" airflow dag-processor; fi
}

# This also kills running tasks: a graceful shutdown would wait for them.
stop_scheduler() {
  kill_process_tree "$1-processor"
  kill_process_tree "$1-scheduler"
}

create_database() {
  if uses_sqlite "$1"; then
    migrate_database "$1"
  else
    restore_database "$1"
  fi
  if [[ $1 == airflow2 && -n ${DAMPER_LAB_CHEAP_PASSWORDS:-} ]]; then reduce_password_hash_cost; fi
  touch "$run_dir/$1/migrated"
}

# Airflow 2 hashes the password on every request, which would take most of the tests' time.
reduce_password_hash_cost() {
  python - <<'PYTHON' | run_postgres_client psql -Xq -v ON_ERROR_STOP=1 -d airflow2
from werkzeug.security import generate_password_hash

for name in ("admin", "damper", "op", "viewer"):
    print(f"update ab_user set password = '{generate_password_hash(name, 'pbkdf2:sha256:1')}' where username = '{name}';")
PYTHON
}

migrate_database() {
  log_message "creating the database of $1"
  { airflow db migrate && "seed_$1"; } >"$run_dir/$1-setup.log" 2>&1 ||
    exit_with_error "create the database of $1: migration failed; see $run_dir/$1-setup.log"
}

# A migration takes many seconds, so it runs once for each installation and is cached as a dump.
restore_database() {
  local dump_file=$tools_dir/$1/empty.sql
  run_postgres_client psql -Xq -d postgres -c 'set client_min_messages = error' -c "drop database if exists $1" -c "create database $1"
  if [[ -e $dump_file ]]; then
    run_postgres_client psql -Xq1 -v ON_ERROR_STOP=1 -d "$1" -f "$dump_file" >/dev/null
  else
    migrate_database "$1"
    if [[ -w $tools_dir/$1 ]]; then run_postgres_client pg_dump -d "$1" -f "$dump_file.$$" && mv "$dump_file.$$" "$dump_file"; fi
  fi
}

seed_airflow3() { :; } # Airflow 3's accounts are defined in its configuration

seed_airflow2() {
  python - <<'PYTHON'
from airflow.www.app import cached_app

app = cached_app()
with app.app_context():
    security_manager = app.appbuilder.sm
    for name, role in {"admin": "Admin", "damper": "Admin", "op": "Op", "viewer": "Viewer"}.items():
        assert security_manager.add_user(name, name, "lab", f"{name}@example.invalid", security_manager.find_role(role), name)
PYTHON
}
