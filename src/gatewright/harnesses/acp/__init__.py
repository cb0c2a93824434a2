"""This package runs any agent that speaks the Agent Client Protocol (ACP).

The protocol goes both ways, and a harness has one fixed input. So a second process stands between them, in the sandbox:

    engine ── input, on stdin ───► bridge ◄── ACP ──► agent
           ◄── events, on stdout ──┘

`harness.py` writes the input, which `bridge_input.py` defines, and `stream.py` reads the events. The bridge is
`bridge.py`, which starts the agent, and `client.py`, which talks to it. Only that last one imports the SDK, so the
engine never does.
"""
