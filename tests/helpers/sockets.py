"""Sends a server the bytes that no HTTP client would."""

import socket

HEAD = b"POST /classify HTTP/1.1\r\nHost: x\r\n"


def raw(server, *parts):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    for part in parts:
        connection.sendall(part)
    return connection


def rest_of(connection):
    with connection:
        return b"".join(iter(lambda: connection.recv(65536), b""))
