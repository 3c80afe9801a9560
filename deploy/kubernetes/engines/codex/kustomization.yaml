apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../engine]
components: [../../bubblewrap]
namePrefix: codex-
labels:
  - pairs: { app.kubernetes.io/instance: codex }
    includeSelectors: true
images:
  - { name: omniloop-engine, newName: omniloop-codex }
patches:
  - target: { kind: StatefulSet }
    patch: |-
      - op: add
        path: /spec/template/spec/volumes/0/secret/items
        value: [{ key: codex, path: codex }]
