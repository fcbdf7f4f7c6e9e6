apiVersion: v1
kind: ServiceAccount
metadata:
  name: reconciler
---
apiVersion: v1
kind: Service
metadata:
  name: reconciler
spec:
  selector:
    app.kubernetes.io/name: reconciler
  ports:
    - {name: http, port: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reconciler
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: reconciler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: reconciler
    spec:
      serviceAccountName: reconciler
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: reconciler
          image: reconciler
          # Only `kubectl port-forward` reaches the status page, so it needs no token.
          args: [run, $(REPOSITORY), --listen=0.0.0.0:8080, --ui=127.0.0.1:8081, --log-format=json]
          envFrom:
            - secretRef: {name: reconciler}
          env:
            - name: RECONCILER_STATE_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - {name: XDG_CACHE_HOME, value: /tmp/cache}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 10
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
