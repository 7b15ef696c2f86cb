apiVersion: v1
kind: Service
metadata: {name: redis}
spec: {selector: {role: redis}, ports: [{port: 6379}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: redis}
spec:
  serviceName: redis
  selector: {matchLabels: {role: redis}}
  template:
    metadata: {labels: {role: redis}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: redis
          image: redis:8
          args: [--requirepass, $(REDISCLI_AUTH), --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
          env:
            - {name: REDISCLI_AUTH, valueFrom: {secretKeyRef: {name: ebbtide, key: redis-password}}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          readinessProbe: {exec: {command: [sh, -c, redis-cli ping | grep -q PONG]}}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}
