apiVersion: v1
kind: Service
metadata:
  name: engine
spec:
  # Headless: a session stays with its instance, so the router addresses each pod by name.
  clusterIP: None
  # A draining pod is not ready, but the router must still read its running turns.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: omniloop
    app.kubernetes.io/component: engine
  ports:
    - { name: grpc, port: 7420 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: engine
spec:
  serviceName: engine
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: omniloop
      app.kubernetes.io/component: engine
  template:
    metadata:
      labels:
        app.kubernetes.io/name: omniloop
        app.kubernetes.io/component: engine
    spec:
      # Longer than drain_seconds, so that running turns finish.
      terminationGracePeriodSeconds: 630
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10002
        runAsGroup: 10002
        fsGroup: 10002
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: engine
          image: omniloop-engine
          ports:
            - { name: grpc, containerPort: 7420 }
          startupProbe:
            grpc: { port: 7420, service: liveness }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            grpc: { port: 7420, service: liveness }
            timeoutSeconds: 10
          readinessProbe:
            grpc: { port: 7420 }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tokens, mountPath: /run/tokens, readOnly: true }
            - { name: config, mountPath: /etc/omniloop, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            - { name: data, mountPath: /data }
            - { name: workspace, mountPath: /workspace }
      volumes:
        # Each engine narrows this to its own token.
        - name: tokens
          secret: { secretName: engine-tokens }
        - name: config
          configMap: { name: omniloop }
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
    - metadata: { name: workspace }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: engine
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: omniloop
      app.kubernetes.io/component: engine
  policyTypes: [Ingress]
  ingress:
    - from:
        # An expression, as kustomize adds each engine's own label to every matchLabels.
        - podSelector:
            matchExpressions:
              - { key: app.kubernetes.io/component, operator: In, values: [router] }
      ports:
        - port: 7420
