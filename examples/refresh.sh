#!/bin/sh
# For cron: refresh.sh LOG FOLDER SEND
# Refreshes the lists in FOLDER/store, and runs the command SEND on each file of changes, oldest first.
# A file is removed only once SEND has succeeded, so a failure anywhere loses nothing.
set -eu
log=$1 folder=$2 send=$3

mkdir -p "$folder/outbox"
exec 9>"$folder/lock"
flock 9  # waits for an earlier run, so that old changes are never sent after new ones
upwell refresh "$log" --store "$folder/store" --budget 0.05 --max-age 30d --quiet \
    -o "$folder/outbox/$(date -u +%Y%m%dT%H%M%S)-$$.csv"
for changes in "$folder"/outbox/*.csv; do
    $send "$changes"
    rm "$changes"
done
