"""Reads the names in a client's certificate."""

import functools

from cryptography import x509

_KINDS = (x509.DNSName, x509.UniformResourceIdentifier, x509.RFC822Name)


@functools.lru_cache(maxsize=1024)
def names_in(certificate: bytes) -> frozenset[str]:
    """Returns the common name and the DNS, URI and e-mail names of a PEM or DER certificate."""
    is_pem = certificate.startswith(b"-----BEGIN")
    load = x509.load_pem_x509_certificate if is_pem else x509.load_der_x509_certificate
    try:
        parsed = load(certificate)
        common = parsed.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
        names = {str(attribute.value) for attribute in common}
        for extension in parsed.extensions:
            if isinstance(extension.value, x509.SubjectAlternativeName):
                names |= {name.value for name in extension.value if isinstance(name, _KINDS)}
    except (ValueError, x509.DuplicateExtension, x509.InvalidVersion):
        return frozenset()  # OpenSSL accepts some certificates that this parser does not.
    return frozenset(names)
