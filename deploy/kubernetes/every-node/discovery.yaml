# An instance follows the cluster's list of apiservers.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: apilb-instance
  namespace: default
rules:
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: apilb-instances
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: apilb-instance}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "apilb:instances"}
