"""Policies across a websocket, in openpi's protocol."""
