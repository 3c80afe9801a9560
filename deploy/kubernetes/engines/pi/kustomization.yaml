apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../engine]
components: [../../bubblewrap]
namePrefix: pi-
labels:
  - pairs: { app.kubernetes.io/instance: pi }
    includeSelectors: true
images:
  - { name: omniloop-engine, newName: omniloop-pi }
patches:
  - target: { kind: StatefulSet }
    patch: |-
      - op: add
        path: /spec/template/spec/volumes/0/secret/items
        value: [{ key: pi, path: pi }]
