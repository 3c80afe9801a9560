apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../engine]
components: [../../bubblewrap]
namePrefix: in-process-
labels:
  - pairs: { app.kubernetes.io/instance: in-process }
    includeSelectors: true
images:
  - { name: omniloop-engine, newName: omniloop-in-process }
patches:
  - target: { kind: StatefulSet }
    patch: |-
      - op: add
        path: /spec/template/spec/volumes/0/secret/items
        value: [{ key: in-process, path: in-process }]
