# Replicas that any caller with the token may use. They share keyed runs through PostgreSQL.
# Needs Kubernetes 1.30 and a metrics server. Set the image and the URL in --state.
# docs/deploying.md says how to make the database and the Secrets.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: blockhost
spec:
  # No `replicas`: each apply would undo the autoscaler's work.
  selector:
    matchLabels: {app.kubernetes.io/name: blockhost}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  # gRPC clients look a name up at most every 30 s, and DNS may cache for as long again. A faster
  # rollout could retire each pod that a client knows before it has learnt of a new one.
  minReadySeconds: 60
  template:
    metadata:
      labels: {app.kubernetes.io/name: blockhost}
    spec:
      # 5 s of preStop, then 20 s of drain and the host's own exit.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: blockhost}
      containers:
        - name: blockhost
          image: localhost/blockhost
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --admin-listen=0.0.0.0:9090
            - --token-file=/token/token
            - --vault=/vault/secrets.vault
            - --key-file=/key/vault.key
            # Each replica opens up to 4 connections. It stays ready while the database is down.
            - --state=postgresql://blockhost@postgres:5432/blockhost?sslmode=require
            - --state-password-file=/database/database-password
            - --keep-runs=24h
            - --max-kept-output=32MiB
            - --workers=2
            - --max-workers=4
            - --worker-memory=384MiB
            - --max-request-size=16MiB
            - --max-request-memory=192MiB
            - --max-output-size=32MiB
            - --drain-seconds=20
            - --strict
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: admin, containerPort: 9090}
          startupProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          lifecycle:
            # An idle host exits at once. This gives the Service time to drop its address first.
            preStop:
              sleep: {seconds: 5}
          resources:
            # 4 workers of 384 MiB, and 512 MiB for the front.
            limits: {memory: 2Gi}
            requests: {memory: 1Gi, cpu: "1"}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: token, mountPath: /token, readOnly: true}
            - {name: vault, mountPath: /vault, readOnly: true}
            - {name: key, mountPath: /key, readOnly: true}
            - {name: database, mountPath: /database, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: scratch
          emptyDir: {sizeLimit: 2Gi}
        - name: token
          secret: {secretName: blockhost-token, defaultMode: 0440}
        - name: vault
          secret: {secretName: blockhost-vault, defaultMode: 0440}
        - name: key
          secret: {secretName: blockhost-key, defaultMode: 0440}
        - name: database
          secret: {secretName: blockhost-database, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: blockhost
spec:
  # Headless, so that a client sees each pod. Through a cluster IP, all of a client's calls would
  # share one connection to one pod.
  clusterIP: None
  selector: {app.kubernetes.io/name: blockhost}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: blockhost
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: blockhost}
  minReplicas: 3
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
  behavior:
    scaleDown:
      # One at a time, for the reason given at minReadySeconds.
      policies:
        - {type: Pods, value: 1, periodSeconds: 60}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: blockhost
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: blockhost}
