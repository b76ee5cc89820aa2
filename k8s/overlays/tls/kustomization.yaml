# Mutual TLS on every Dask connection, with the certificate in the Secret gpulda-tls.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Or ../cpu.
resources: [../gpu]
configMapGenerator:
  - name: gpulda-settings
    behavior: merge
    envs: [tls.env]
patches:
  - target: {kind: DaskCluster}
    patch: |
      - op: add
        path: /spec/scheduler/spec/volumes/-
        value: {name: tls, secret: {secretName: gpulda-tls}}
      - op: add
        path: /spec/scheduler/spec/containers/0/volumeMounts/-
        value: {name: tls, mountPath: /etc/gpulda-tls, readOnly: true}
      - op: add
        path: /spec/worker/spec/volumes/-
        value: {name: tls, secret: {secretName: gpulda-tls}}
      - op: add
        path: /spec/worker/spec/containers/0/volumeMounts/-
        value: {name: tls, mountPath: /etc/gpulda-tls, readOnly: true}
  - target: {kind: DaskJob}
    patch: |
      - op: add
        path: /spec/job/spec/volumes/-
        value: {name: tls, secret: {secretName: gpulda-tls}}
      - op: add
        path: /spec/job/spec/containers/0/volumeMounts/-
        value: {name: tls, mountPath: /etc/gpulda-tls, readOnly: true}
  - target: {kind: CronJob}
    patch: |
      - op: add
        path: /spec/jobTemplate/spec/template/spec/volumes/-
        value: {name: tls, secret: {secretName: gpulda-tls}}
      - op: add
        path: /spec/jobTemplate/spec/template/spec/containers/0/volumeMounts/-
        value: {name: tls, mountPath: /etc/gpulda-tls, readOnly: true}
transformers: [../../base/one-cluster-spec]
