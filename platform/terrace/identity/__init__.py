"""Terrace as an OpenID Connect issuer: its keys, the tokens of runs, and what a cloud needs to trust them."""
