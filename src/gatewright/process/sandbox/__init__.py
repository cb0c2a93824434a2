"""This package puts bubblewrap around a supervisor and all that it starts.

`bubblewrap` describes one step's sandbox, and `mounts` turns its rules into arguments. `paths` and `tool_settings` find
the files that ordinary tools need there. `overlay` mounts shared packages before bubblewrap starts.
`watched_settings` guards what a mount cannot, and `hints` says when the sandbox is why a command has failed.
"""
