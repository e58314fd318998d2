#!/bin/sh
# Runs a job on a short-lived machine with its audit trail anchored throughout.
#
#   [ENROL=COMMAND] ci-job.sh POLICY HOME PACK COMMAND...
#
# COMMAND records in HOME. The script fails if it does, or if its trail could not
# be closed and packed. Keep PACK as an artifact of the job.
#
# ENROL is a shell command that gets the job's id as one more argument, and has it
# enrolled where the fleet's folder is, such as "ssh fleet@keeper". The fleet's key
# must never be on this machine.
set -eu
policy=$1 home=$2 pack=$3
shift 3

# The id goes to the job's log before the agent runs, where the agent cannot change it.
id=$(anchorlog init "$home" --policy "$policy")
echo "anchorlog install: $id"
# A job that is not enrolled must not run: no audit of the fleet would miss it.
if [ -n "${ENROL-}" ]; then
	sh -c "$ENROL $id" </dev/null
fi
anchorlog submit "$home" --retry-for 2m

anchorlog watch "$home" &
watch=$!
status=0
"$@" || status=$?
kill "$watch" || true
wait "$watch" || true

# A trail that no longer matches its anchor is packed too: that is the evidence.
anchorlog close "$home" --retry-for 2m || status=$?
anchorlog pack "$home" -o "$pack" || status=$?
exit "$status"
