apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 2
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      containers:
        - name: worker
          image: example.com/shop/worker:1.4.0
          args: [--queues=orders]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
