apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: gpulda
resources:
  - namespace.yaml
  - network-policy.yaml
  - interactive.yaml
  - train.yaml
  - refresh.yaml
configMapGenerator:
  - name: gpulda-settings
    envs: [settings.env]
    literals: [PROTOCOL=tcp]
generatorOptions:
  # Kustomize does not follow a renamed ConfigMap into the operator's resources.
  disableNameSuffixHash: true
transformers: [one-cluster-spec]
