apiVersion: v1
kind: Service
metadata:
  name: router
spec:
  selector:
    app.kubernetes.io/name: omniloop
    app.kubernetes.io/component: router
  ports:
    - { name: grpc, port: 7420 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: router
spec:
  serviceName: router
  # Only ever one: it owns the database. Turns go on while it is replaced.
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: omniloop
      app.kubernetes.io/component: router
  template:
    metadata:
      labels:
        app.kubernetes.io/name: omniloop
        app.kubernetes.io/component: router
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: router
          image: omniloop-router
          envFrom:
            - secretRef: { name: provider-keys, optional: true }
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
            requests: { cpu: 250m, memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tokens, mountPath: /run/tokens, readOnly: true }
            - { name: config, mountPath: /etc/omniloop, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            - { name: data, mountPath: /data }
      volumes:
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
