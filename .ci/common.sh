# shellcheck shell=bash
# What the tests here share: a scratch directory, and processes that end with the script.
# shellcheck source=boards/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../boards/common.sh"

scratch=$(mktemp -d)
# How many seconds anything may take, emulated on a busy machine.
patience=300

clean_up() {
  local status=$?
  ((status == 0)) || tail -n 30 "$scratch"/*.log >&2 || true
  jobs -p | xargs -r kill 2>/dev/null || true
  wait
  rm -rf "$scratch"
}
trap clean_up EXIT

# eventually COMMAND... repeats it until it succeeds.
eventually() {
  local deadline=$((SECONDS + patience))
  until "$@" &>/dev/null; do
    ((SECONDS < deadline)) || fail "gave up waiting for: $*"
    sleep 0.2
  done
}

# stop PID asks a job to end, and fails unless it ends well.
stop() {
  kill "$1"
  wait "$1"
}

# cable DIRECTORY joins the pseudo-terminals `port` and `device` there.
cable() {
  socat "pty,raw,echo=0,link=$1/port" "pty,raw,echo=0,link=$1/device" &
  eventually test -e "$1/port" -a -e "$1/device"
}

# expect_low_battery PORT SENSOR COMMAND... has the command send a reading, and expects the
# broker on that port to deliver what a configuration from `eaves init` makes of it.
expect_low_battery() {
  local subscriber=(mosquitto_sub -h 127.0.0.1 -p "$1" -i "test-$2" -c -q 1 -W "$patience"
    -t eaves/notify/operator/battery-low)
  "${subscriber[@]}" -E
  "${@:3}"
  "${subscriber[@]}" -C 1 | grep "\"kind\":\"raised\".*\"sensor\":\"$2\""
}

send_line() {
  printf '%s\r\n' "$2" >"$1"
}
