# Weirhouse as a sidecar in ClickHouse's pod. Copy the container and its volumes into your own StatefulSet.
apiVersion: v1
kind: ConfigMap
metadata:
  name: weirhouse
data:
  weirhouse.toml: |
    [kafka]
    brokers = "kafka:9092"
    properties."group.instance.id" = "${HOSTNAME}"   # a restart then causes no rebalance

    [clickhouse]
    password = "${file:/run/secrets/clickhouse/password}"

    [admin]
    listen = "0.0.0.0:9712"

    [host]
    watch = true

    [[stream]]
    name = "events"

    [[stream.view]]
    name = "events"
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: clickhouse
spec:
  serviceName: clickhouse
  # With more replicas, the tables must be replicated: another pod finishes the blocks of one that dies.
  replicas: 1
  selector:
    matchLabels: { app: clickhouse }
  template:
    metadata:
      labels: { app: clickhouse }
    spec:
      terminationGracePeriodSeconds: 60
      # Without OnRootMismatch, each mount makes the compiled plugins writable by the group, and the host will not load them.
      securityContext: { fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch }
      containers:
        - name: clickhouse
          image: clickhouse/clickhouse-server
          env:
            - name: CLICKHOUSE_PASSWORD
              valueFrom: { secretKeyRef: { name: clickhouse, key: password } }
          # Lets Weirhouse drain first.
          lifecycle: { preStop: { exec: { command: [sleep, "25"] } } }
          volumeMounts:
            - { name: data, mountPath: /var/lib/clickhouse, subPath: clickhouse }
        - name: weirhouse
          image: weirhouse
          ports:
            - { name: admin, containerPort: 9712 }
          # No readiness probe: a held view would take ClickHouse out of its Service. Alert on /readyz instead.
          livenessProbe: { httpGet: { path: /healthz, port: admin } }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 1Gi }
          volumeMounts:
            - { name: config, mountPath: /etc/weirhouse }
            - { name: secret, mountPath: /run/secrets/clickhouse }
            - { name: data, mountPath: /var/lib/weirhouse, subPath: weirhouse }
      volumes:
        - { name: config, configMap: { name: weirhouse } }
        - { name: secret, secret: { secretName: clickhouse } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 100Gi } }
