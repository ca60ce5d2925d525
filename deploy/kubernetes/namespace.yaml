apiVersion: v1
kind: Namespace
metadata:
  name: goldgate
  labels:
    pod-security.kubernetes.io/enforce: restricted
