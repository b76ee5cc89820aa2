# A Dask scheduler runs any code that it is sent, so each cluster admits its own pods only. They may
# use any port, since NCCL chooses its own between workers.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gpulda-train
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: gpulda-train}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: gpulda-train}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gpulda-interactive
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: gpulda-interactive}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: gpulda-interactive}
---
# To scale down, the operator asks the scheduler which workers to retire: on port 8787, where it
# gives up if nothing answers, and then on 8786.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gpulda-operator
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: dask-gpulda, dask.org/component: scheduler}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
          podSelector:
            matchLabels: {app.kubernetes.io/name: dask-kubernetes-operator}
      ports:
        - port: 8786
        - port: 8787
---
# Prometheus may read the command's metrics, and reach nothing else.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gpulda-metrics
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: dask-gpulda}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - port: 9464
