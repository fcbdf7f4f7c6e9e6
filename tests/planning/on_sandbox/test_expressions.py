"""A policy's CEL means what it means to Kubernetes."""

from reconciler.cluster.resources import SECRETS
from reconciler.model import expression
from tests.harness import eventually, said
from tests.manifests import inside, secret

SAMPLES = r"""
'TacoCÆt'.lowerAscii() == 'tacocÆt' && 'æb'.upperAscii() == 'æB'
'a:b:c'.split(':') == ['a', 'b', 'c'] && 'a:b:c'.split(':', 2) == ['a', 'b:c'] && 'ab'.split('') == ['a', 'b']
['a', 'b'].join() == 'ab' && ['a', 'b'].join('-') == 'a-b'
'aaa'.replace('a', 'b') == 'bbb' && 'aaa'.replace('a', 'b', 1) == 'baa'
'héllo'.substring(1) == 'éllo' && 'héllo'.substring(1, 2) == 'é' && 'héllo'.charAt(1) == 'é'
'hello'.substring(4, 2) == ''
' \ta\n'.trim() == 'a' && strings.quote('a"') == '"a\\""' && '%s=%d'.format(['a', 1]) == 'a=1'
'abab'.indexOf('b') == 1 && 'abab'.indexOf('b', 2) == 3 && 'abab'.lastIndexOf('a') == 2 && 'a'.indexOf('z') == -1
'Web'.lowerAscii() == 'Web'
[1, 2, 2].isSorted() && !['b', 'a'].isSorted()
[1, 2].sum() == 3 && [1.5, 1.0].sum() == 2.5 && [1].filter(x, x > 1).sum() == 0
[2, 1, 3].min() == 1 && ['a', 'c'].max() == 'c'
[1].filter(x, x > 1).max() == 0
[1, 2, 1].indexOf(1) == 0 && ['a', 'b', 'a'].lastIndexOf('a') == 2 && [1].indexOf(5) == -1
sets.contains([1, 2], [2]) && sets.intersects([1], [1, 3]) && sets.equivalent([1, 1], [1])
{'a': 1}.all(k, v, k == 'a' && v == 1) && [5].transformList(i, v, i + v) == [5]
{'a': 1}.?b.orValue(2) == 2 && {'a': 1}[?'a'].hasValue()
'web:12.3'.find('[0-9]+') == '12' && 'web'.find('[0-9]') == '' && 'é1'.find('\\pL') == 'é'
'a1b22'.findAll('([a-z])([[:digit:]]+)') == ['a1', 'b22'] && '1 2 3'.findAll('\\d', 2) == ['1', '2']
quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('500m').isLessThan(quantity('1'))
quantity('1Gi').isLessThan(quantity('1G'))
quantity('1Gi') == quantity('1024Mi') && quantity('0.2G').compareTo(quantity('200M')) == 0
quantity('50k').add(20).sub(quantity('100k')).asInteger() == -49980 && quantity('1').sub(1) == quantity('-0')
quantity('1e3').isInteger() && !quantity('100m').isInteger() && quantity('1500u').asApproximateFloat() == 0.0015
quantity('100m').asInteger() == 0
sign(quantity('-1')) == -1 && sign(quantity('0')) == 0
isQuantity('1.5Gi') && isQuantity('1e-3') && isQuantity('1E') && isQuantity('+.5') && isQuantity('5.')
isQuantity('1K') || isQuantity('1GB') || isQuantity('') || isQuantity('1e3Mi') || isQuantity('1 Gi')
quantity('lots').isInteger()
url('https://me@Example.com:80/a b?k=1&k=2&e#f').getHost() == 'Example.com:80'
url('https://[::1]:80/').getHostname() == '::1' && url('https://[::1]/').getPort() == ''
url('https://a:80/b c').getEscapedPath() == '/b%20c' && url('/b').getScheme() == '' && url('a://b:80').getPort() == '80'
url('https://a/?k=1&k=2&e').getQuery() == {'k': ['1', '2'], 'e': ['']}
isURL('https://a') && isURL('/a')
isURL('example.com') || isURL('../a') || isURL('https://a:b:c/') || isURL('') || isURL('https://a b')
ip('10.0.0.1').family() == 4 && ip('::1').isLoopback() && ip('0.0.0.0').isUnspecified() && ip('::1') == ip('0::1')
ip('10.0.0.1').isGlobalUnicast() && !ip('255.255.255.255').isGlobalUnicast() && ip('fe80::1').isLinkLocalUnicast()
ip('224.0.0.1').isLinkLocalMulticast() && ip('ff02::1').isLinkLocalMulticast() && !ip('ff05::1').isLinkLocalMulticast()
ip.isCanonical('2001:db8::a') && !ip.isCanonical('2001:DB8::A') && string(ip('2001:DB8::A')) == '2001:db8::a'
isIP('010.0.0.1') || isIP('::ffff:1.2.3.4') || isIP('fe80::1%eth0') || isIP('1.2.3')
cidr('10.0.0.0/8').containsIP('10.1.2.3') && !cidr('10.0.0.0/8').containsIP(ip('::1'))
cidr('10.0.0.0/8').containsCIDR('10.1.0.0/16') && !cidr('10.0.0.0/8').containsCIDR(cidr('10.0.0.0/7'))
cidr('10.0.0.1/8').masked() == cidr('10.0.0.0/8') && cidr('10.0.0.1/8').ip() == ip('10.0.0.1')
cidr('::/64').prefixLength() == 64 && string(cidr('10.0.0.1/8')) == '10.0.0.1/8'
isCIDR('10.0.0.0') || isCIDR('10.0.0.0/33') || isCIDR('10.0.0.0/255.0.0.0')
semver('1.10.0').isGreaterThan(semver('1.9.0')) && semver('1.0.0-rc.2').isLessThan(semver('1.0.0-rc.10'))
semver('1.0.0-rc').isLessThan(semver('1.0.0')) && semver('1.0.0-1').compareTo(semver('1.0.0-a')) == -1
semver('1.2.3+a') == semver('1.2.3+b') && [semver('1.2.3').major(), semver('1.2.3').patch()] == [1, 3]
semver('v01.2', true) == semver('1.2.0') && isSemver('v1', true) && semver('1.2.3').minor() == 2
isSemver('v1.0.0') || isSemver('1.0') || isSemver('1.0.0-01') || isSemver('latest', true)
""".strip().splitlines()


def ours(sample):
    expression.check(sample, {"object": None})
    try:
        return expression.holds(sample, {})
    except ValueError:
        return "error"


def complaints_of_kubernetes(site):
    """The warnings of an admission policy that has each sample as a validation."""
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": site.name}}
    scope = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": site.namespace}},
        "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["secrets"]}],
    }
    validations = [{"expression": sample, "message": f"failed '{sample}'"} for sample in SAMPLES]
    policy = {"kind": "ValidatingAdmissionPolicy", "spec": {"matchConstraints": scope, "validations": validations}}
    warning = {"policyName": site.name, "validationActions": ["Warn"]}
    both = head | policy, head | {"kind": "ValidatingAdmissionPolicyBinding", "spec": warning}

    def complaints():
        warnings = []
        site.client.create(SECRETS, inside(site.namespace, secret()), dry_run=True, warnings=warnings)
        return said(warnings)

    site.by_hand("create", *both)
    try:
        return eventually(complaints)
    finally:
        site.by_hand("delete", *both)


def test_functions_answer_as_those_of_kubernetes_do(site):
    site.needs(34, "all of these functions")
    complaints = complaints_of_kubernetes(site)
    theirs = {sample: f"failed '{sample}'" not in complaints for sample in SAMPLES}
    theirs |= {sample: "error" for sample in SAMPLES if f"'{sample}' resulted in error" in complaints}
    assert {sample: ours(sample) for sample in SAMPLES} == theirs
    assert set(theirs.values()) == {True, False, "error"}
