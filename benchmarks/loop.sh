#!/bin/sh
# The git commands that the engine gives in each round, and the same agents, with no journal, supervisor or decision.
set -eu
root=$1 pools=$2 rounds=$4 agent=$5
export GATEWRIGHT_RUN="$3" GATEWRIGHT_ROUND=0

own() { git -C "$root" -c core.fsync=objects,reference -c gc.auto=0 "$@"; }

pooled() {
  GIT_DIR=$pool/git GIT_WORK_TREE=$pool/files GIT_OBJECT_DIRECTORY=$root/.git/objects \
    git -C "$pool/files" -c core.fsync=objects,reference -c gc.auto=0 "$@"
}

scratch() { GIT_INDEX_FILE=$pool/git/scratch-index pooled "$@"; }

reset() {
  pool=$pools/$1
  [ -d "$pool" ] || { mkdir -p "$pool/files" && git init --quiet --bare --template= "$pool/git"; }
  own config -z --list
  pooled read-tree --reset -u "$commit"
  pooled clean -ffdq
  own for-each-ref refs/tags
}

dispatch() {
  (cd "$pool/files" && GATEWRIGHT_ROLE=$1 sh -c "$agent" < /dev/null)
  cp -p "$pool/git/index" "$pool/git/scratch-index"
  scratch ls-files -z --modified > "$pool/edits"
  echo "$base:.gitignore" | own cat-file --batch > "$pool/ignored"
  scratch ls-files -z --others --exclude-standard --exclude-from="$pool/ignored" >> "$pool/edits"
}

base=$(own rev-parse main)
commit=$base
while [ "$GATEWRIGHT_ROUND" -lt "$rounds" ]; do
  reset writer
  own rev-list --no-commit-header --format=%s --max-count=5 "$base"
  dispatch builder
  scratch update-index -z --add --remove --replace --stdin < "$pool/edits"
  last=$commit
  commit=$(echo Round | own commit-tree -p "$last" "$(scratch write-tree)")
  own update-ref "refs/script-work/$GATEWRIGHT_RUN/$commit" "$commit"
  own diff-tree -r -z --raw --numstat "$last" "$commit"
  printf "update refs/%s/$GATEWRIGHT_RUN $commit\n" script-runs heads/script | own update-ref --stdin
  own ls-tree -r -t -z --full-tree "$commit"

  reset check
  (cd "$pool/files" && sh -c true)

  reset critic
  own diff-tree -r --patch --find-renames "$base" "$commit"
  dispatch critic
  GATEWRIGHT_ROUND=$((GATEWRIGHT_ROUND + 1))
done > /dev/null
[ "$(own show "$commit:value.txt")" = "$GATEWRIGHT_RUN $((rounds - 1))" ]
