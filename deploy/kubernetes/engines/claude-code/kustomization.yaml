apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../engine]
components: [../../bubblewrap]
namePrefix: claude-code-
labels:
  - pairs: { app.kubernetes.io/instance: claude-code }
    includeSelectors: true
images:
  - { name: omniloop-engine, newName: omniloop-claude-code }
patches:
  - target: { kind: StatefulSet }
    patch: |-
      - op: add
        path: /spec/template/spec/volumes/0/secret/items
        value: [{ key: claude-code, path: claude-code }]
