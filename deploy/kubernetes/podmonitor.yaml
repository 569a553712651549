apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: gpuvet
  namespace: gpuvet
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gpuvet
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
      # Keeps the pod, namespace and container that use a GPU from being replaced by the exporter's.
      honorLabels: true
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
        # An idle GPU must not seem to be the exporter's.
        - action: labeldrop
          regex: pod|namespace|container
