import psycopg
from django.db import connection


def why_unreachable() -> str:
    """Empty if the database takes a connection. The pool would only say that it timed out."""
    if connection.vendor != "postgresql":
        return ""
    try:
        psycopg.connect(**connection.get_connection_params()).close()
    except psycopg.Error as error:
        return " ".join(str(error).split())
    return ""
