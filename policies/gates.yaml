# The default gates. A change that no rule matches goes through.
#
# The planner marks each change with the risks that it finds; these rules hold a change that has one.
# A rule in your repository's .reconciler/ folder can allow any of them except data-loss. See docs/policies.md.
rules:
  - {name: data-loss, verdict: hold, risks: [data-loss], message: data would be lost}
  - {name: outage, verdict: hold, risks: [outage], message: it causes an outage}
  - {name: custom-recreate, verdict: hold, risks: [custom-recreate], message: its operator may destroy what it manages}
  - {name: custom-delete, verdict: hold, risks: [custom-delete], message: its operator may destroy what it manages}
  - name: custom-delete
    verdict: hold
    kinds: [Policy.kyverno.io, ClusterPolicy.kyverno.io]
    actions: [delete]
    when: object.?spec.?rules.orValue([]).exists(rule, has(rule.generate))
    message: Kyverno may delete the objects that it generated
  - {name: eviction, verdict: hold, risks: [eviction], message: it evicts pods of an OnDelete workload}
  - {name: running-job, verdict: hold, risks: [running-job], message: it would stop a Job that is still running}
  - {name: no-node-fits, verdict: hold, risks: [no-node-fits], message: pods would go down with nowhere to run}
  - {name: cannot-start, verdict: hold, risks: [cannot-start], message: pods would go down and new ones cannot start}
  - {name: mass-deletion, verdict: hold, risks: [mass-deletion], message: most of the app would be deleted}
  - {name: takeover, verdict: hold, risks: [takeover], message: another app owns it}
  - {name: new-secret, verdict: hold, risks: [new-secret], message: a generated password or certificate would change}
  - {name: unknown, verdict: hold, risks: [unknown], message: we may not read what it could harm}
