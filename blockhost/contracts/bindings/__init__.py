"""Turns a catalogue into typed bindings."""
