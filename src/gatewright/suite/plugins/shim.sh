# A shim stands in for the program of its name, at the front of PATH. `recording.py` sets $plugins and $python above.
#
# A command such as `PYTHONPATH=src pytest` replaces the variable that loads our plugin, and the shim puts that back.
# Go, Cargo and `node --test` have no such variable, so their tests are started through a wrapper.
name=${0##*/} shims=${0%/*}

# A version manager's own shim looks along PATH too, and would otherwise come back here for ever.
PATH=":$PATH:"
while [ "${PATH#*":$shims:"}" != "$PATH" ]; do PATH="${PATH%%":$shims:"*}:${PATH#*":$shims:"}"; done
PATH=${PATH#:} PATH=${PATH%:}
[ -n "$GATEWRIGHT_TESTS" ] || exec "$name" "$@"

case ":$PYTHONPATH:" in
  *":$plugins:"*) ;;
  *) export PYTHONPATH="$plugins${PYTHONPATH:+:$PYTHONPATH}" ;;
esac
case $NODE_OPTIONS in
  *"$plugins"*) ;;
  *) export NODE_OPTIONS="$NODE_OPTIONS --require \"$plugins/node/preload.cjs\"" ;;
esac

case "$name $* " in
  go*" test "* | cargo*" test "* | cargo*" t "*) exec "$python" -I -S "$plugins/gatewright_wrapper.py" "$name" "$@" ;;
  node*" --test "*) exec node "$plugins/node/wrapper.cjs" "$@" ;;
  *) exec "$name" "$@" ;;
esac
