# Gives the DaskJob the DaskCluster's scheduler and workers, so that they are written once.
apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: one-cluster-spec
replacements:
  - source: {kind: DaskCluster, fieldPath: spec.scheduler}
    targets:
      - select: {kind: DaskJob}
        fieldPaths: [spec.cluster.spec.scheduler]
  - source: {kind: DaskCluster, fieldPath: spec.worker.spec}
    targets:
      - select: {kind: DaskJob}
        fieldPaths: [spec.cluster.spec.worker.spec]
  - source: {kind: DaskJob, fieldPath: metadata.name}
    targets:
      - select: {kind: DaskJob}
        fieldPaths: ["spec.cluster.spec.scheduler.service.selector.[dask.org/cluster-name]"]
  - source: {kind: ConfigMap, name: gpulda-settings, fieldPath: data.WORKERS}
    targets:
      - select: {kind: DaskJob}
        fieldPaths: [spec.cluster.spec.worker.replicas]
