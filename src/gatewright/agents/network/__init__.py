"""Connects a sandboxed step to the hosts that it may reach, and to no others.

The step has a network of its own, with nothing but a loopback. Its supervisor opens listening sockets there, and hands
them to the engine, which is outside. So whatever connects to one of them is talking to the engine:

    curl https://pypi.org      -> 127.0.0.1:61080, from HTTPS_PROXY -> "CONNECT pypi.org:443" -> listed, so relayed
    curl https://example.com   -> the same                          -> not listed, so 403, and the host is noted
    psql -h localhost          -> 127.0.0.1:5432, if that is listed -> relayed to the machine's own port 5432
    psql -h db.internal        -> 127.77.0.1:5432, from /etc/hosts  -> relayed to db.internal:5432

`hosts.py` says what is allowed, `proxy.py` serves a step, and `dialling.py` makes the connections outwards. Bytes are
relayed as they are, so TLS is never opened.
"""
