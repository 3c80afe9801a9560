# bubblewrap makes namespaces and mounts /proc, which a container's default profiles forbid.
# In return the pod gets a user namespace of its own.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |-
      apiVersion: apps/v1
      kind: StatefulSet
      metadata:
        name: engine
      spec:
        template:
          spec:
            hostUsers: false
            containers:
              - name: engine
                securityContext:
                  seccompProfile: { type: Unconfined }
                  appArmorProfile: { type: Unconfined }
                  procMount: Unmasked
