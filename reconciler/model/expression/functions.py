"""The functions that Kubernetes adds to CEL.

The evaluator has no types of ours, so a quantity, URL, address, range or version is a map of one entry: its type's
name, and a text that is the same for equal values.
"""

import ipaddress
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import pairwise
from typing import Any, NamedTuple
from urllib.parse import SplitResult, parse_qs, quote, urlsplit

from cel_expr_python import cel

from reconciler.model.units import parse_quantity

_T = cel.Type
_OURS = _T.Map(_T.STRING, _T.STRING)
_ITEMS = (_T.BOOL, _T.INT, _T.UINT, _T.DOUBLE, _T.STRING, _T.DURATION, _T.TIMESTAMP, _T.LIST, _T.MAP)
_NUMBER = "0|[1-9][0-9]*"
_LABEL = f"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_VERSION = re.compile(
    rf"({_NUMBER})\.({_NUMBER})\.({_NUMBER})(?:-({_LABEL}(?:\.{_LABEL})*))?(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)

_Value = dict[str, str]


class _Function(NamedTuple):
    name: str
    """With a leading dot, it is a method of its first parameter."""
    parameters: list[cel.Type]
    result: cel.Type
    run: Callable[..., Any]


def kubernetes_functions() -> cel.CelExtension:
    """Return Kubernetes' libraries for lists, regular expressions, quantities, URLs, addresses and versions."""
    overloads = defaultdict(list)
    functions = (*_lists(), *_patterns(), *_quantities(), *_versions(), *_comparisons(), *_urls(), *_addresses())
    for number, (name, parameters, result, run) in enumerate(functions):
        overload = cel.Overload(f"kubernetes_{number}", result, parameters, name.startswith("."), run)
        overloads[name.removeprefix(".")].append(overload)
    return cel.CelExtension("kubernetes", [cel.FunctionDecl(name, found) for name, found in overloads.items()])


def _accepts(parse: Callable[..., Any]) -> Callable[..., bool]:
    def accepts(*arguments: Any) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return accepts


def _lists() -> Iterator[_Function]:
    yield _Function(".isSorted", [_T.LIST], _T.BOOL, lambda items: all(a <= b for a, b in pairwise(items)))
    yield _Function(".sum", [_T.LIST], _T.DYN, sum)
    yield _Function(".min", [_T.LIST], _T.DYN, min)
    yield _Function(".max", [_T.LIST], _T.DYN, max)
    for item in _ITEMS:
        yield _Function(".indexOf", [_T.LIST, item], _T.INT, lambda *both: min(_places(*both), default=-1))
        yield _Function(".lastIndexOf", [_T.LIST, item], _T.INT, lambda *both: max(_places(*both), default=-1))


def _places(items: list[Any], wanted: Any) -> list[int]:
    return [at for at, item in enumerate(items) if item == wanted]


def _patterns() -> Iterator[_Function]:
    texts = _T.List(_T.STRING)
    yield _Function(".find", [_T.STRING, _T.STRING], _T.STRING, lambda *both: "".join(_find_all(*both)[:1]))
    yield _Function(".findAll", [_T.STRING, _T.STRING], texts, _find_all)
    yield _Function(".findAll", [_T.STRING, _T.STRING, _T.INT], texts, _find_all)


def _find_all(text: str, pattern: str, most: int = -1) -> list[str]:
    # Kubernetes' syntax is RE2's, and a pull request's text cannot make that engine run for ever.
    import re2

    options = re2.Options()
    options.log_errors = False
    found = [match.group() for match in re2.finditer(pattern, text, options)]
    return found if most < 0 else found[:most]


def _quantity(written: object) -> _Value:
    amount = parse_quantity(str(written))
    if amount is None:
        raise ValueError("not a quantity")
    return {"quantity": f"{amount.normalize() or 0:f}"}


def _amount(value: _Value | int) -> Decimal:
    return Decimal(value if isinstance(value, int) else value["quantity"])


def _integer(value: _Value) -> int:
    amount = _amount(value)
    if amount != int(amount) or abs(amount) >= 2**63:
        raise ValueError("not an integer")
    return int(amount)


def _quantities() -> Iterator[_Function]:
    # A manifest may write a quantity as a number, which only the server turns into a string.
    for written in (_T.STRING, _T.INT, _T.DOUBLE):
        yield _Function("quantity", [written], _OURS, _quantity)
        yield _Function("isQuantity", [written], _T.BOOL, _accepts(_quantity))
    for other in (_OURS, _T.INT):
        yield _Function(".add", [_OURS, other], _OURS, lambda a, b: _quantity(_amount(a) + _amount(b)))
        yield _Function(".sub", [_OURS, other], _OURS, lambda a, b: _quantity(_amount(a) - _amount(b)))
    for name in ("sign", ".sign"):
        yield _Function(name, [_OURS], _T.INT, lambda value: int(_amount(value).compare(0)))
    yield _Function(".isInteger", [_OURS], _T.BOOL, _accepts(_integer))
    yield _Function(".asInteger", [_OURS], _T.INT, _integer)
    yield _Function(".asApproximateFloat", [_OURS], _T.DOUBLE, lambda value: float(_amount(value)))


def _version(text: str, normalise: bool = False) -> _Value:
    if normalise and (loose := re.fullmatch(r"v?([0-9]+)(?:\.([0-9]+)(?:\.([0-9]+)([-+].*)?)?)?", text)):
        text = ".".join(str(int(number or 0)) for number in loose.groups()[:3]) + (loose[4] or "")
    if not _VERSION.fullmatch(text):
        raise ValueError("not a semantic version")
    return {"semver": text.partition("+")[0]}


def _precedence(value: _Value) -> tuple[Any, ...]:
    """Return what orders versions: a pre-release comes before its release, and a number before a word."""
    release, _, labels = value["semver"].partition("-")
    early = [(0, int(label)) if label.isdecimal() else (1, label) for label in labels.split(".")]
    return *map(int, release.split(".")), not labels, early


def _versions() -> Iterator[_Function]:
    for parameters in ([_T.STRING], [_T.STRING, _T.BOOL]):
        yield _Function("semver", parameters, _OURS, _version)
        yield _Function("isSemver", parameters, _T.BOOL, _accepts(_version))
    yield _Function(".major", [_OURS], _T.INT, lambda value: _precedence(value)[0])
    yield _Function(".minor", [_OURS], _T.INT, lambda value: _precedence(value)[1])
    yield _Function(".patch", [_OURS], _T.INT, lambda value: _precedence(value)[2])


def _compare(a: _Value, b: _Value) -> int:
    rank: Callable[[_Value], Any] = _amount if "quantity" in a else _precedence
    if rank(a) == rank(b):
        return 0
    return 1 if rank(a) > rank(b) else -1


def _comparisons() -> Iterator[_Function]:
    yield _Function(".compareTo", [_OURS, _OURS], _T.INT, _compare)
    yield _Function(".isGreaterThan", [_OURS, _OURS], _T.BOOL, lambda a, b: _compare(a, b) > 0)
    yield _Function(".isLessThan", [_OURS, _OURS], _T.BOOL, lambda a, b: _compare(a, b) < 0)


def _url(text: str) -> _Value:
    parts = urlsplit(text)
    absolute = bool(parts.scheme) or text.startswith("/")
    port = _host_and_port(parts)[1]
    if not absolute or not text.isprintable() or " " in parts.netloc or (port and not port.isdecimal()):
        raise ValueError("not an absolute URL or path")
    return {"url": text}


def _host(parts: SplitResult) -> str:
    return parts.netloc.rpartition("@")[2]


def _host_and_port(parts: SplitResult) -> tuple[str, str]:
    host = _host(parts)
    name, port = host.rsplit(":", 1) if ":" in host and not host.endswith("]") else (host, "")
    return name.strip("[]"), port


def _urls() -> Iterator[_Function]:
    def getter(name: str, result: cel.Type, part: Callable[[SplitResult], Any]) -> _Function:
        return _Function(name, [_OURS], result, lambda value: part(urlsplit(value["url"])))

    yield _Function("url", [_T.STRING], _OURS, _url)
    yield _Function("isURL", [_T.STRING], _T.BOOL, _accepts(_url))
    yield getter(".getScheme", _T.STRING, lambda parts: parts.scheme)
    yield getter(".getHost", _T.STRING, _host)
    yield getter(".getHostname", _T.STRING, lambda parts: _host_and_port(parts)[0])
    yield getter(".getPort", _T.STRING, lambda parts: _host_and_port(parts)[1])
    yield getter(".getEscapedPath", _T.STRING, lambda parts: quote(parts.path, safe="/%$&+,:;=@!'()*[]"))
    yield getter(".getQuery", _T.MAP, lambda parts: parse_qs(parts.query, keep_blank_values=True))


def _ip(text: str) -> _Value:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address) and (address.scope_id or address.ipv4_mapped):
        raise ValueError("Kubernetes allows neither a zone nor an IPv4 address inside an IPv6 one")
    return {"ip": str(address)}


def _cidr(text: str) -> _Value:
    address, _, length = text.partition("/")
    if not re.fullmatch(_NUMBER, length):
        raise ValueError("no prefix length")
    return {"cidr": str(ipaddress.ip_interface(f"{_ip(address)['ip']}/{length}"))}


def _network(value: _Value) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    return ipaddress.ip_interface(value["cidr"]).network


def _contains_address(outer: _Value, inner: _Value | str) -> bool:
    address = _ip(inner) if isinstance(inner, str) else inner
    return ipaddress.ip_address(address["ip"]) in _network(outer)


def _contains_range(outer: _Value, inner: _Value | str) -> bool:
    wide, narrow = _network(outer), _network(_cidr(inner) if isinstance(inner, str) else inner)
    return narrow.network_address in wide and narrow.prefixlen >= wide.prefixlen


def _is_link_local_multicast(address: Any) -> bool:
    if address.version == 4:
        return address in ipaddress.ip_network("224.0.0.0/24")
    return bool(address.is_multicast and address.packed[1] & 0x0F == 2)


def _is_global_unicast(address: Any) -> bool:
    special = address.is_unspecified or address.is_loopback or address.is_multicast or address.is_link_local
    return not special and str(address) != "255.255.255.255"


def _addresses() -> Iterator[_Function]:
    def getter(name: str, result: cel.Type, fact: Callable[[Any], Any]) -> _Function:
        return _Function(name, [_OURS], result, lambda value: fact(ipaddress.ip_address(value["ip"])))

    yield _Function("ip", [_T.STRING], _OURS, _ip)
    yield _Function("isIP", [_T.STRING], _T.BOOL, _accepts(_ip))
    yield _Function("ip.isCanonical", [_T.STRING], _T.BOOL, lambda text: _ip(text)["ip"] == text)
    yield getter(".family", _T.INT, lambda address: address.version)
    yield getter(".isUnspecified", _T.BOOL, lambda address: address.is_unspecified)
    yield getter(".isLoopback", _T.BOOL, lambda address: address.is_loopback)
    yield getter(".isLinkLocalUnicast", _T.BOOL, lambda address: address.is_link_local)
    yield getter(".isLinkLocalMulticast", _T.BOOL, _is_link_local_multicast)
    yield getter(".isGlobalUnicast", _T.BOOL, _is_global_unicast)
    yield _Function("cidr", [_T.STRING], _OURS, _cidr)
    yield _Function("isCIDR", [_T.STRING], _T.BOOL, _accepts(_cidr))
    for inner in (_OURS, _T.STRING):
        yield _Function(".containsIP", [_OURS, inner], _T.BOOL, _contains_address)
        yield _Function(".containsCIDR", [_OURS, inner], _T.BOOL, _contains_range)
    yield _Function(".ip", [_OURS], _OURS, lambda value: _ip(value["cidr"].partition("/")[0]))
    yield _Function(".masked", [_OURS], _OURS, lambda value: _cidr(str(_network(value))))
    yield _Function(".prefixLength", [_OURS], _T.INT, lambda value: _network(value).prefixlen)
    yield _Function("string", [_OURS], _T.STRING, lambda value: value.get("ip") or value["cidr"])
