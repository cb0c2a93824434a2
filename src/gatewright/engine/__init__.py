"""Observe, decide, record the intent, act, record the outcome."""
