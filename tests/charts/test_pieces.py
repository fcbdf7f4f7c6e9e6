"""Generated pieces are found by comparing two renders, and found again in the text that an earlier one left."""

import base64
import json
import random
import string
import uuid

import pytest

from reconciler.model.generated import Piece, encode, pieces_in, text_of
from reconciler.planning.desired import old_pieces
from reconciler.source.render.pieces import split


def letters(alphabet, length):
    return lambda dice: "".join(dice.choices(alphabet, k=length))


def pem(dice):
    body = base64.encodebytes(dice.randbytes(dice.randint(150, 250))).decode()
    return f"-----BEGIN RSA PRIVATE KEY-----\n{body}-----END RSA PRIVATE KEY-----"


KINDS = {
    "alphanumeric": letters(string.ascii_letters + string.digits, 16),
    "short": letters(string.ascii_lowercase, 6),
    "numeric": letters(string.digits, 8),
    "uuid": lambda dice: str(uuid.UUID(int=dice.getrandbits(128), version=4)),
    "base64": lambda dice: "k" + base64.b64encode(dice.randbytes(32)).decode()[1:],
    "key": pem,
}
EDITS = [
    ("postgres://app:{0}@old/app", "postgres://root:{0}@db.example.com:5432/app?ssl=1"),
    ("{0}", "{0}"),
    ("host=old password={0} port=1", "password={0} sslmode=require"),
    ("host=old password={0} port=1", "host=old password={0}"),
    ('{{"a":"{0}","b":"{1}"}}', '{{"b":"{1}","c":"x","a":"{0}"}}'),
    (
        "[db]\npassword = {0}\n[cache]\npassword = {1}\n",
        "[log]\nlevel = 1\n[cache]\npassword = {1}\n[db]\npassword = {0}\n",
    ),
    ("user: a\npassword: {0}\ntoken: {1}\n", "user: b\ntoken: {1}\n"),
    ("user: a\npassword: {0}\n", "user: a\ntoken: {2}\npassword: {0}\n"),
    ("redis://:{0}@a:1,redis://:{0}@b:1", "redis://:{0}@c:1"),
]


def upgraded(live, one, other, known=None):
    parts = split(one, other, known or {})
    found = old_pieces.find(parts, live)
    return text_of(parts, lambda piece: found.get(piece, piece.text))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("before", "after"), EDITS)
def test_an_edit_is_applied_and_each_piece_keeps_its_value(kind, before, after, random_seed):
    dice = random.Random(random_seed)
    for _ in range(40):
        old, one, other = ([KINDS[kind](dice) for _ in range(3)] for _ in range(3))
        expected = after.format(old[0], old[1], one[2])
        assert upgraded(before.format(*old), after.format(*one), after.format(*other)) == expected


@pytest.mark.parametrize("live", ["short", "p@ss-w0rd!", "a-much-longer-password-than-the-chart-makes"])
def test_a_password_that_someone_chose_is_kept_whatever_its_form(live):
    text = "host = db\npassword = {}\n"
    assert upgraded(text.format(live), text.format("aB3dE5gH"), text.format("Zy9xW7vU")) == text.format(live)
    edited = text.replace("db", "new")
    assert upgraded(text.format(live), edited.format("aB3dE5gH"), edited.format("Zy9xW7vU")) == edited.format(live)


def test_pieces_that_agree_at_their_edges_by_chance_are_still_whole():
    assert split("a:xAAAAy@h", "a:xBBBBy@h", {}) == ("a:", Piece("xAAAAy"), "@h")


def test_a_password_is_found_inside_base64_and_behind_its_digest():
    def text(password, user):
        return f'{{"auth":"{encode(f"{user}:{password}", "base64")}","sha":"{encode(password, "sha256")}"}}'

    one, other = "aB3dE5gHiJ", "Zy9xW7vUtS"
    assert set(pieces_in(split(text(one, "b"), text(other, "b"), {one: other}))) == {Piece(one)}
    edited = upgraded(text("0ldPassw0r", "a"), text(one, "bob"), text(other, "bob"), {one: other})
    assert edited == text("0ldPassw0r", "bob")


def test_neighbouring_pieces_are_told_apart_where_each_is_known():
    known = {"aaaa1111": "bbbb2222", "cccc3333": "dddd4444"}
    assert split("aaaa1111:cccc3333", "bbbb2222:dddd4444", known) == (Piece("aaaa1111"), ":", Piece("cccc3333"))


def test_an_edit_between_quoted_pieces_of_any_characters_is_applied():
    dice, password = random.Random(0), letters(string.printable[:95], 32)

    def text(host, first, last):
        return json.dumps({"a": first, "host": host, "z": last}).replace("<", r"\u003c")

    for _ in range(300):
        old, one, other = ((password(dice), password(dice)) for _ in range(3))
        assert upgraded(text("old", *old), text("new", *one), text("new", *other)) == text("new", *old)


def test_a_key_in_json_is_found_after_an_edit():
    def text(seed, host):
        return json.dumps({"host": host, "key": pem(random.Random(seed)) + "\n"})

    assert upgraded(text(0, "old"), text(1, "new"), text(2, "new")) == text(0, "new")


def test_a_list_of_passwords_grows_and_a_new_user_inherits_none():
    old, one, other = ([f"{letter}1b2C3d4{index}" for index in "xyz"] for letter in "OPQ")
    assert upgraded(",".join(old[:2]), ",".join(one), ",".join(other)) == ",".join([*old[:2], one[2]])
    assert upgraded(f"first:{old[0]}\n", f"second:{one[0]}\n", f"second:{other[0]}\n") == f"second:{one[0]}\n"
