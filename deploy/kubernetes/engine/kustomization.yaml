# What all engines share. Each folder in ../engines makes one engine of it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [engine.yaml]
