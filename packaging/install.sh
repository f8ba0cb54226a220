#!/usr/bin/env bash
# Installs mcp-schema-sentinel for the current user, or removes it. Data and settings are never touched.
set -euo pipefail

usage() {
  cat <<'USAGE'
usage: install.sh [--from DIR]   build (or take the programs in DIR), install to ~/.local/bin, start the socket
       install.sh --uninstall    stop and remove them; data and settings stay
USAGE
}

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
programs=(sentineld sentinelctl)
units=(sentineld.service sentineld.socket sentineld-hook.socket sentineld-hook@.service)
bin_dir=$HOME/.local/bin
unit_dir=$HOME/.config/systemd/user
data_dir=$HOME/.local/share/mcp-schema-sentinel

has_systemd() {
  systemctl --user show-environment >/dev/null 2>&1
}

# A daemon that a client started holds the lock, and has written its process id there.
stop_detached_daemon() {
  local lock=$data_dir/sentineld.lock
  if [[ -s $lock ]] && ! flock --nonblock "$lock" true; then
    kill "$(<"$lock")"
    flock --wait 10 "$lock" true
  fi
}

install_all() {
  local from=$1 program
  if [[ -z $from ]]; then
    cargo build --release --locked --manifest-path "$root/Cargo.toml"
    from=${CARGO_TARGET_DIR:-$root/target}/release
  fi
  for program in "${programs[@]}"; do
    # Renamed into place, so that an agent that starts meanwhile never finds half a program.
    install -D -m 755 "$from/$program" "$bin_dir/.$program.new"
    mv -f "$bin_dir/.$program.new" "$bin_dir/$program"
  done
  stop_detached_daemon
  if has_systemd; then
    install -D -m 644 -t "$unit_dir" "${units[@]/#/$root/systemd/}"
    systemctl --user daemon-reload
    systemctl --user enable --quiet sentineld.service
    systemctl --user start sentineld.socket
    systemctl --user try-restart sentineld.service
    echo "Installed to $bin_dir, and sentineld.socket is listening."
  else
    echo "Installed to $bin_dir. There is no systemd user manager, so sentinelctl starts the daemon when needed."
  fi
  [[ :$PATH: == *":$bin_dir:"* ]] || echo "Add $bin_dir to your PATH."
  echo "Next: sentinelctl status"
}

uninstall_all() {
  if has_systemd && [[ -e $unit_dir/sentineld.service ]]; then
    systemctl --user disable --quiet sentineld.service
    systemctl --user stop sentineld.socket sentineld.service sentineld-hook.socket
  fi
  stop_detached_daemon
  rm -f "${programs[@]/#/$bin_dir/}" "${units[@]/#/$unit_dir/}"
  if has_systemd; then systemctl --user daemon-reload; fi
  echo "Removed. Your pins and history are kept (by default in $data_dir)."
}

case "$#:${1:-}" in
  0:) install_all "" ;;
  2:--from) install_all "$2" ;;
  1:--uninstall) uninstall_all ;;
  1:-h | 1:--help) usage ;;
  *) usage >&2 && exit 2 ;;
esac
