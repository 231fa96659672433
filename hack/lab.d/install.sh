# Installs each program into a separate prefix. The only conda channel is conda-forge.

create_conda_prefix() { # prefix, arguments
  local conda
  conda=$(type -P micromamba || type -P mamba || type -P conda) ||
    exit_with_error "micromamba, mamba or conda is missing: install one, see https://mamba.readthedocs.io"
  rm -rf "$1" # removes the files of an interrupted installation
  # Compiling only the imported modules at run time is much faster than compiling all of them here.
  MAMBA_COMPILE_PYC=false "$conda" create -y -p "$1" --override-channels -c conda-forge "${@:2}" >"$1.log" 2>&1 ||
    { tail -n 20 "$1.log" >&2 && exit_with_error "install $(basename "$1"): $conda failed; see $1.log"; }
}

install_package() {
  local prefix=$tools_dir/$1
  mkdir -p "$tools_dir"
  if [[ $1 == postgres ]]; then prefix=$(get_postgres_prefix); fi
  if [[ -e $prefix/.installed ]]; then return; fi
  if [[ $1 == airflow2 ]]; then install_package postgres; fi
  mkdir -p "$(dirname "$prefix")"
  (
    flock 9
    if [[ -e $prefix/.installed ]]; then exit; fi
    log_message "installing $1 in $prefix"
    case $1 in
      airflow3) create_conda_prefix "$prefix" python=3.12 apache-airflow=3.1.8 'sqlalchemy<2.1' psycopg2 ;;
      airflow2) install_airflow2 "$prefix" ;;
      nomad) create_conda_prefix "$prefix" nomad=1.11.3 ;;
      postgres) create_conda_prefix "$prefix" postgresql=18 ;;
      supervisor) create_conda_prefix "$prefix" supervisor=4.3.0 ;;
      openssh) create_conda_prefix "$prefix" openssh=10 ;;
      vault) create_conda_prefix "$prefix" vault=2.0.1 ;;
      sops) create_conda_prefix "$prefix" go-sops=3.13.1 age=1.3.1 ;;
      prometheus) unpack_debian_package "$prefix" prometheus ;;
      alertmanager) unpack_debian_package "$prefix" prometheus-alertmanager ;;
      # The linter rejects a Go version newer than the one that built it, so it is built from source.
      golangci-lint-*) GOBIN=$prefix/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v${1##*-}" ;;
      *) exit_with_error "install '$1': unknown package" ;;
    esac
    touch "$prefix/.installed"
  ) 9>"$prefix.lock"
}

# conda-forge built Airflow 2.10 for Python 3.8 only, and conda cannot resolve that build's dependencies.
# Airflow is pure Python, so a locked list is installed without the solver and moved to Python 3.12.
install_airflow2() {
  local channel_url url_list_file site_packages=$1/lib/python3.12/site-packages
  # The list needs absolute URLs. An installed package's metadata contains this machine's mirror.
  channel_url=$(sed -n 's#^ *"url": "\(.*\)/linux-64/postgresql-.*#\1#p' "$(get_postgres_prefix)"/conda-meta/postgresql-*.json)
  url_list_file=$1.txt
  sed -e '1c@EXPLICIT' -e "s#^#$channel_url/#" "$module_dir/airflow2.lock" >"$url_list_file"
  create_conda_prefix "$1" --file "$url_list_file"
  cp -al "$1/lib/python3.8/site-packages/." "$site_packages/"
  rm -r "$1/lib/python3.8" "$url_list_file"

  # Airflow 2.10 expects a marshmallow-sqlalchemy that serializes pickled columns as text. With this
  # line of the newer version, its API returns status 500 for every task instance.
  sed -i '/sa.PickleType: fields.Raw,/d' "$site_packages/marshmallow_sqlalchemy/convert.py"

  # conda-forge's WTForms expects field_flags to be a dict. Otherwise the UI's edit forms return status 500.
  sed -i 's/field_flags = ("unique",)/field_flags = {"unique": True}/' "$site_packages/flask_appbuilder/validators.py"

  # Airflow imports a class from a flask-session older than conda-forge's. The lab stores web
  # sessions in cookies, so the class only has to exist.
  mkdir "$site_packages/flask_session"
  printf 'class SqlAlchemySessionInterface:\n    def __init__(self, **_: object) -> None: ...\n' \
    >"$site_packages/flask_session/sessions.py"
}
