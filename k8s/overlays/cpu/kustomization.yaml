# A trial without GPUs, small enough for one node with 4 cores and 16 GiB.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
images:
  - {name: dask-gpulda, newName: registry.example.com/dask-gpulda, newTag: 0.3.0-cpu}
configMapGenerator:
  - name: gpulda-settings
    behavior: merge
    literals: [GPULDA_DEVICE=cpu]
patches:
  - target: {kind: DaskCluster}
    patch: |
      - op: replace
        path: /spec/scheduler/spec/containers/0/resources
        value: {requests: {cpu: 250m, memory: 1Gi}, limits: {cpu: "1", memory: 1Gi}}
      - op: replace
        path: /spec/worker/spec/containers/0/resources
        value: {requests: {cpu: 500m, memory: 3Gi}, limits: {cpu: "2", memory: 3Gi}}
  - target: {kind: DaskJob}
    patch: |
      - op: replace
        path: /spec/job/spec/containers/0/resources
        value: {requests: {cpu: 250m, memory: 1Gi}, limits: {cpu: "1", memory: 2Gi}}
  - target: {kind: CronJob}
    patch: |
      - op: replace
        path: /spec/jobTemplate/spec/template/spec/containers/0/resources
        value: {requests: {cpu: 250m, memory: 1Gi}, limits: {cpu: "1", memory: 2Gi}}
transformers: [../../base/one-cluster-spec]
