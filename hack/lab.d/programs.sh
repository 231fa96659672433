# Programs that tests start directly, and the linter.

# resolve_program installs a program if necessary, and prints its path.
resolve_program() {
  local package
  case $1 in
    nomad) package=nomad ;;
    golangci-lint) package=golangci-lint-2.16.0 ;;
    supervisord | supervisorctl) package=supervisor ;;
    ssh | sshd | ssh-keygen | ssh-agent | ssh-add) package=openssh ;;
    alertmanager | amtool) package=alertmanager ;;
    vault) package=vault ;;
    sops | age-keygen) package=sops ;;
    promtool) package=prometheus ;;
    chromium) find_chromium && return ;;
    *) exit_with_error "unknown program '$1'" ;;
  esac
  install_package "$package"
  case $1 in
    sshd) prepare_sshd ;;
    alertmanager) prepare_alertmanager ;;
  esac
  echo "$tools_dir/$package/bin/$1"
}

# When it runs as root, sshd requires a privilege separation account and a chroot directory.
prepare_sshd() {
  ((EUID == 0)) || return 0
  mkdir -p /var/empty
  getent passwd sshd >/dev/null || useradd --system --home-dir /var/empty --shell /usr/sbin/nologin sshd
}

# Debian's build reads its templates from a fixed path.
prepare_alertmanager() {
  local template_dir=$tools_dir/alertmanager/usr/share/prometheus
  [[ -e /usr/share/prometheus/alertmanager/default.tmpl ]] || cp -r "$template_dir" /usr/share 2>/dev/null ||
    exit_with_error "Alertmanager's templates are missing: run 'sudo cp -r $template_dir /usr/share'"
}

# A browser has too many system dependencies to be installed in tools_dir.
find_chromium() {
  type -P chromium || type -P chromium-browser || type -P google-chrome ||
    exit_with_error "chromium is missing: install it, for example with 'sudo apt-get install chromium'"
}

# Debian's packages are unpacked and not installed, so that no system service starts.
unpack_debian_package() ( # prefix, package
  require_command apt-get "$2 comes from Debian's package, so run this on Debian or Ubuntu"
  rm -rf "$1" && mkdir -p "$1/bin" && cd "$1"
  apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$2" >&2 ||
    exit_with_error "download $2: apt-get failed; run 'sudo apt-get update'"
  dpkg-deb -x ./*.deb . && rm ./*.deb
  for program in usr/bin/*; do ln -s "../$program" "bin/$(basename "${program/prometheus-/}")"; done
)
