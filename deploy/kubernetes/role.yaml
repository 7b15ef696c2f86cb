# The least that a kubernetes pool needs. Apply it in the pool's namespace:
#   kubectl apply --namespace jobs --filename deploy/kubernetes/role.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ebbtide
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ebbtide
rules:
  # `patch` sets the TTL of a finished Job.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, list, patch, delete]
  # `delete` is for pods whose Job someone else has deleted.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Only an event says that a quota blocks a pod.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # In a Role, this reaches only its own namespace, whose uid tells one cluster from another.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ebbtide
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: ebbtide
subjects:
  # For workers in another namespace, add `namespace:` here.
  - kind: ServiceAccount
    name: ebbtide
