"""The engine starts runs, records the core's decisions and performs their steps. It decides nothing itself."""
