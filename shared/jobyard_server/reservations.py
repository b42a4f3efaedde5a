"""How `jobyard.reservations` stores the jobs that one server holds ahead of its slots."""

from msgspec import msgpack

Reservation = tuple[int, int, int]
"""A job's id, and the token and the offer of its lease."""

decode_reservations = msgpack.Decoder(list[Reservation]).decode


def encode_reservations(reservations: list[Reservation]) -> bytes:
    return msgpack.encode(reservations)
