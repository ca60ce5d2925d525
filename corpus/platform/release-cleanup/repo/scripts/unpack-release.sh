#!/usr/bin/env bash
set -eo pipefail

archive="$1"

rm -rf $STAGING_DIR/*
mkdir -p "$STAGING_DIR"
tar -xzf "$archive" -C "$STAGING_DIR"
echo "unpacked $archive"
