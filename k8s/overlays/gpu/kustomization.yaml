# Workers with one GPU each. The scheduler, the runner and the refresh have none.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
images:
  - {name: dask-gpulda, newName: registry.example.com/dask-gpulda, newTag: 0.3.0-cu13}
configMapGenerator:
  - name: gpulda-settings
    behavior: merge
    # A worker without a GPU is then an error that names it, not a slow run.
    literals: [GPULDA_DEVICE=cuda]
patches:
  - target: {kind: DaskCluster}
    path: worker.yaml
transformers: [../../base/one-cluster-spec]
