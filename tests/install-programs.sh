#!/bin/sh
# Installs Redis, Chromium and iproute2 from the system's packages where they are missing and this user may.
# It never fails: pytest names each test that it has to skip.

has() {
    for program; do
        command -v "$program" >/dev/null 2>&1 && return 0
    done
    return 1
}

missing=""
has redis-server valkey-server || missing="$missing redis-server"
has chromium chromium-browser google-chrome || missing="$missing chromium"
[ "$(uname)" != Linux ] || has ip /usr/sbin/ip /sbin/ip || missing="$missing iproute2"
[ -z "$missing" ] && exit 0

as_root=""
[ "$(id -u)" = 0 ] || as_root="sudo -n"
# shellcheck disable=SC2086
if has apt-get; then
    $as_root apt-get update -qq &&
        $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing >/dev/null
elif has dnf; then
    $as_root dnf install --quiet --assumeyes $(echo $missing | sed 's/redis-server/valkey/; s/iproute2/iproute/')
elif has brew; then
    has redis-server valkey-server || brew install valkey
else
    false
fi || echo "Could not install$missing; the tests that need them will be skipped."
