# What all of services.yaml have in common.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      volumes:
        - {name: config, configMap: {name: ebbtide}}
      containers:
        - name: ebbtide
          image: ebbtide
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources: {requests: {cpu: 50m, memory: 128Mi}}
          volumeMounts:
            - {name: config, mountPath: /etc/ebbtide}
          env:
            - {name: EBBTIDE_CONFIG, value: /etc/ebbtide/ebbtide.yaml}
            - {name: EBBTIDE_REDIS_PASSWORD, valueFrom: {secretKeyRef: {name: ebbtide, key: redis-password}}}
            - {name: EBBTIDE_REDIS_URL, value: "redis://:$(EBBTIDE_REDIS_PASSWORD)@redis:6379/0"}
