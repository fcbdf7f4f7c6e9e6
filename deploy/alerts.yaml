# Sample rules for Prometheus. Each holds for any number of replicas.
groups:
  - name: reconciler
    rules:
      - alert: ReconcilerAppUnhealthy
        # Every replica reports every app, so one that has lost its cluster alone raises nothing.
        # The mean lets a pod that is ready between its crashes count as down.
        expr: max by (app) (avg_over_time(reconciler_app_healthy[3m])) < 0.5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.app }} is unhealthy, or its health is unknown"
          description: "Run: reconciler status --app {{ $labels.app }}"
      - alert: ReconcilerAppNotDeployed
        # Allow more for an app with a schedule or a window.
        expr: max by (app) (reconciler_app_deployed) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.app }} is not at the newest commit"
          description: "Run: reconciler status --app {{ $labels.app }}"
      - alert: ReconcilerApprovalAwaited
        expr: max by (app) (reconciler_held_changes) > 0
        for: 4h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.app }} has changes that await approval"
          description: "Run: reconciler status --app {{ $labels.app }}"
      - alert: ReconcilerPartFailing
        expr: max by (part) (reconciler_failing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Part of the daemon is failing: {{ $labels.part }}"
          description: "The status page and the daemon's log say why."
      - alert: ReconcilerDown
        expr: absent(reconciler_failing)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica of reconciler reports"
          description: "Nothing is deployed or repaired, and nobody is notified."
