"""The journal is the append-only list of events from which all state is derived."""
