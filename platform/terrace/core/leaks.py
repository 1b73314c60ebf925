"""Finds known secret values in JSON text."""

import json

# Anything shorter occurs by chance in almost every text.
SHORTEST_SECRET = 4
# The engine is written in Go, whose encoder also escapes these.
GO_ESCAPES = str.maketrans({char: f"\\u{ord(char):04x}" for char in "<>&\u2028\u2029"})


def occurs_in_json(secret: str, text: bytes) -> bool:
    if len(secret) < SHORTEST_SECRET:
        return False
    escaped = json.dumps(secret, ensure_ascii=False)[1:-1]
    return any(form.encode() in text for form in {escaped, escaped.translate(GO_ESCAPES)})
