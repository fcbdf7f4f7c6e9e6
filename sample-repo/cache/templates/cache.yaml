apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  # Different on every render. It is set once, and never rotated by a sync.
  password: {{ randAlphaNum 24 | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: 1
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      containers:
        - name: redis
          image: {{ .Values.image }}
          args: [--requirepass, $(password)]
          envFrom:
            - secretRef: {name: {{ .Release.Name }}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {app: cache}
  ports:
    - {name: redis, port: 6379}
