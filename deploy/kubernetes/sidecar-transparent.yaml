# What the sidecar needs for `transparent: true`. This is a second kubeadm patch: save it as
# kube-apiserver1.yaml beside the first.
spec:
  initContainers:
    # It reads no config, so that a mistake there cannot keep the apiserver from starting.
    - name: apilb-routes
      image: localhost/apilb:0.3.0
      args: [--add-routes]
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
          add: [NET_ADMIN]
        seccompProfile: {type: RuntimeDefault}
  # kubeadm expects the apiserver to be the first container.
  $setElementOrder/containers:
    - name: kube-apiserver
    - name: apilb
  containers:
    - name: apilb
      # The copy of apilb that may use both capabilities without being root.
      command: [/usr/libexec/apilb/transparent/apilb]
      securityContext:
        capabilities:
          add: [NET_BIND_SERVICE, NET_RAW]
