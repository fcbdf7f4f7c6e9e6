"""Which keys and certificates work only together."""

from collections.abc import Collection
from contextlib import suppress

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.types import PublicKeyTypes
from cryptography.hazmat.primitives.serialization import load_pem_private_key


def families(blocks: Collection[str]) -> list[set[str]]:
    """Group PEM blocks: each certificate with its key, and with the certificates that it has signed."""
    certificates: dict[str, x509.Certificate] = {}
    keys: dict[str, PublicKeyTypes] = {}
    for block in blocks:
        with suppress(ValueError, TypeError, UnsupportedAlgorithm):
            if "PRIVATE KEY" in block:
                private = load_pem_private_key(block.encode(), None, unsafe_skip_rsa_key_validation=True)
                keys[block] = private.public_key()
            else:
                certificates[block] = x509.load_pem_x509_certificate(block.encode())
    found: list[set[str]] = []
    for block, certificate in certificates.items():
        family = {block, *(one for one, key in keys.items() if key == certificate.public_key())}
        family |= {one for one, issuer in certificates.items() if _has_signed(issuer, certificate)}
        related = [other for other in found if other & family]
        found = [*(other for other in found if not other & family), family.union(*related)]
    return found


def names_in(block: str) -> set[str]:
    """Return the names and addresses that a certificate is good for. An authority's own does not count."""
    try:
        certificate = x509.load_pem_x509_certificate(block.encode())
    except ValueError:
        return set()
    extensions = [extension.value for extension in certificate.extensions]
    if any(isinstance(one, x509.BasicConstraints) and one.ca for one in extensions):
        return set()
    listed = {str(name.value) for one in extensions if isinstance(one, x509.SubjectAlternativeName) for name in one}
    return listed or {str(name.value) for name in certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)}


def _has_signed(issuer: x509.Certificate, certificate: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True
