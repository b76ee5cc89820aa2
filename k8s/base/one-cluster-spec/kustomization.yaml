# A kustomization that patches the DaskCluster or sets WORKERS lists this folder under `transformers`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [copy.yaml]
